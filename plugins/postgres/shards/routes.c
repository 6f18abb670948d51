#include "plugins/postgres/shards/routes.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/backports.h"

bool is_postgres_fdw(Oid server) {
  const Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;
  return OidIsValid(handler) && strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
}

/* A write to a foreign table leaves nothing here but its lock. */
bool may_bypass_transaction(void) {
  if (IsolationUsesXactSnapshot()) return false;
  Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
  SysScanDesc tables = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
  bool has_written = false;
  for (HeapTuple row; !has_written && (row = systable_getnext(tables));) {
    const Oid table = ((Form_pg_foreign_table)GETSTRUCT(row))->ftrelid;
    has_written = CheckRelationOidLockedByMe(table, RowShareLock, true);
  }
  systable_endscan(tables);
  table_close(catalog, AccessShareLock);
  return !has_written;
}

const char* find_option(List* options, const char* name, const char* otherwise) {
  foreach_node(DefElem, option, options) {
    if (strcmp(option->defname, name) == 0) return defGetString(option);
  }
  return otherwise;
}

static bool is_on(List* options, const char* name, bool otherwise) {
  const char* value = find_option(options, name, NULL);
  return value ? DatumGetBool(DirectFunctionCall1(boolin, CStringGetDatum(value))) : otherwise;
}

bool find_route(Oid server, Oid user, Route* route) {
  *route = (Route){GetForeignServer(server), GetUserMapping(user, server), false};
  List* of_server = route->server->options;
  List* of_user = route->mapping->options;
  route->needs_password = !superuser_arg(user) && is_on(of_user, "password_required", true);
  return is_on(of_server, "keep_connections", true) &&
         !is_on(of_server, "use_scram_passthrough", false) &&
         !is_on(of_user, "use_scram_passthrough", false) &&
         (!route->needs_password || find_option(of_user, "password", "")[0] != '\0');
}
