#include "plugins/postgres/shards/link.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/wait_event.h"

#include "plugins/postgres/backports.h"

static List* links;

void close_link(Link* link) {
  while (!dlist_is_empty(&link->unread)) dlist_pop_head_node(&link->unread)->next = NULL;
  if (!link->connection) return;
  libpq.PQfinish(link->connection);
  ReleaseExternalFD();
  list_free_deep(link->prepared);
  link->connection = NULL;
  link->prepared = NIL;
}

void await_link(const Link* link, int events) {
  static uint32 wait_event;
  if (wait_event == 0) wait_event = WaitEventExtensionNew("GpuannShard");
  for (int seen = 0; !(seen & events);) {
    seen = WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | events,
                             libpq.PQsocket(link->connection), -1, wait_event);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
  }
}

static void note_alteration(Datum unused, int cache, uint32 hash) {
  foreach_ptr(Link, link, links) link->is_stale = true;
}

static void close_stale_links(XactEvent event, void* unused) {
  foreach_ptr(Link, link, links) {
    if (link->is_stale && dlist_is_empty(&link->unread)) close_link(link);
  }
}

static Link* find_link(Oid mapping) {
  foreach_ptr(Link, link, links) {
    if (link->mapping == mapping) return link;
  }
  if (!links) {
    load_libpq();
    CacheRegisterSyscacheCallback(FOREIGNSERVEROID, note_alteration, 0);
    CacheRegisterSyscacheCallback(USERMAPPINGOID, note_alteration, 0);
    RegisterXactCallback(close_stale_links, NULL);
  }
  MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
  Link* link = palloc0_object(Link);
  link->mapping = mapping;
  dlist_init(&link->unread);
  links = lappend(links, link);
  MemoryContextSwitchTo(outer);
  return link;
}

static void refuse_route(const Route* route, int code, const char* reason)
    __attribute__((noreturn));
static void refuse_route(const Route* route, int code, const char* reason) {
  ereport(ERROR, errcode(code),
          errmsg("could not connect to server \"%s\"", route->server->servername),
          errdetail_internal("%s", pchomp(reason)));
}

/* The options of the server and of the mapping are partly libpq's, and partly postgres_fdw's own.
 */
static PGconn* begin_connecting(const Route* route) {
  List* options = list_concat_copy(route->server->options, route->mapping->options);
  const char** names = palloc0_array(const char*, list_length(options) + 3);
  const char** values = palloc0_array(const char*, list_length(options) + 3);
  PQconninfoOption* known = libpq.PQconndefaults();
  if (!known) return NULL;
  int count = 0;
  foreach_node(DefElem, option, options) {
    const PQconninfoOption* each = known;
    while (each->keyword && strcmp(each->keyword, option->defname) != 0) ++each;
    if (!each->keyword) continue;
    names[count] = option->defname;
    values[count++] = strVal(option->arg);
  }
  libpq.PQconninfoFree(known);
  names[count] = "fallback_application_name";
  values[count++] = "gpuann";
  names[count] = "client_encoding";
  values[count] = GetDatabaseEncodingName();
  return libpq.PQconnectStartParams(names, values, false);
}

static void connect_link(Link* link, const Route* route) {
  const int failure = ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION;
  if (!AcquireExternalFD()) refuse_route(route, failure, "There are too many open files.");
  link->is_stale = link->has_answered = link->is_set_up = false;
  link->connection = begin_connecting(route);
  if (!link->connection) {
    ReleaseExternalFD();
    refuse_route(route, ERRCODE_OUT_OF_MEMORY, "Out of memory.");
  }
  PGconn* connection = link->connection;
  PostgresPollingStatusType status =
      libpq.PQstatus(connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
  while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
    await_link(link, status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE);
    status = libpq.PQconnectPoll(connection);
  }
  if (status != PGRES_POLLING_OK || libpq.PQsetnonblocking(connection, 1) != 0 ||
      !libpq.PQenterPipelineMode(connection)) {
    refuse_route(route, failure, libpq.PQerrorMessage(connection));
  }
}

static void connect_or_close(Link* link, const Route* route) {
  PG_TRY();
  { connect_link(link, route); }
  PG_CATCH();
  {
    close_link(link);
    PG_RE_THROW();
  }
  PG_END_TRY();
}

Link* open_link(const Route* route) {
  Link* link = find_link(route->mapping->umid);
  if (link->is_stale && dlist_is_empty(&link->unread)) close_link(link);
  if (!link->connection) connect_or_close(link, route);
  /* A superuser may have opened it, through a mapping for PUBLIC. */
  if (route->needs_password && !libpq.PQconnectionUsedPassword(link->connection)) {
    refuse_route(route, ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED,
                 "Non-superusers may connect only to a server that asks for their password.");
  }
  return link;
}
