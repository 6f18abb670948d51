#include "plugins/postgres/shards/routes.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plugins/postgres/backports.h"

bool is_postgres_fdw(Oid server) {
  const Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;
  return OidIsValid(handler) && strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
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

/* postgres_fdw's transaction holds a snapshot of each shard, and locks. Another connection would
 * see rows that it cannot, and would queue for ever behind any DDL that waits for those locks. */
static bool has_used_postgres_fdw;
static const EState* bypassing_statement; /* only while it starts */
static ExecutorStart_hook_type next_start_hook;

static bool is_locked(Oid table) {
  return CheckRelationOidLockedByMe(table, AccessShareLock, true);
}

/* A write to a foreign table, or a remote estimate, leaves nothing here but its lock. */
static bool has_begun_transaction(Oid table) {
  if (!is_locked(table)) return false;
  if (CheckRelationOidLockedByMe(table, RowShareLock, true)) return true;
  const ForeignTable* foreign = GetForeignTable(table);
  return is_on(foreign->options, "use_remote_estimate",
               is_on(GetForeignServer(foreign->serverid)->options, "use_remote_estimate", false));
}

static bool holds_for_any_foreign_table(bool (*test)(Oid table)) {
  Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
  SysScanDesc tables = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
  bool holds = false;
  for (HeapTuple row; !holds && (row = systable_getnext(tables));) {
    holds = test(((Form_pg_foreign_table)GETSTRUCT(row))->ftrelid);
  }
  systable_endscan(tables);
  table_close(catalog, AccessShareLock);
  return holds;
}

bool may_bypass_transaction(void) {
  return !IsolationUsesXactSnapshot() && !has_used_postgres_fdw &&
         !holds_for_any_foreign_table(has_begun_transaction);
}

int count_foreign_tables(const EState* statement) {
  int count = 0;
  foreach_node(RangeTblEntry, entry, statement->es_range_table) {
    count += entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_FOREIGN_TABLE;
  }
  return count;
}

void note_bypass(const EState* statement) { bypassing_statement = statement; }

static void start_executor(QueryDesc* query, int flags) {
  bypassing_statement = NULL;
  (next_start_hook ? next_start_hook : standard_ExecutorStart)(query, flags);
  if (query->estate == bypassing_statement || (flags & EXEC_FLAG_EXPLAIN_ONLY)) return;
  has_used_postgres_fdw |= count_foreign_tables(query->estate) > 0;
}

static void end_transaction(XactEvent event, void* unused) { has_used_postgres_fdw = false; }

void install_route_hooks(void) {
  next_start_hook = ExecutorStart_hook;
  ExecutorStart_hook = start_executor;
  RegisterXactCallback(end_transaction, NULL);
  /* The transaction that loads this module may have read a foreign table already. */
  has_used_postgres_fdw =
      IsTransactionState() && !IsParallelWorker() && holds_for_any_foreign_table(is_locked);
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
