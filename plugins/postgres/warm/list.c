#include "plugins/postgres/warm/list.h"

#include <sys/stat.h>
#include <unistd.h>

#include "storage/fd.h"
#include "utils/rel.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/protocol.h"
#include "plugins/postgres/server_versions.h"

typedef struct Entry {
  Oid database;
  Oid index;
} Entry;

/* What the file of an entry holds. */
typedef struct Listing {
  Oid table;
  char path[MAXPGPATH];
} Listing;

static char* path_of(Entry entry) {
  return psprintf(WARM_FOLDER "/%u.%u", entry.database, entry.index);
}

static List* read_entries(void) {
  List* entries = NIL;
  DIR* folder = AllocateDir(WARM_FOLDER);
  if (!folder) return NIL;
  for (const struct dirent* file; (file = ReadDirExtended(folder, WARM_FOLDER, LOG));) {
    Entry* entry = palloc_object(Entry);
    if (sscanf(file->d_name, "%u.%u", &entry->database, &entry->index) == 2) {
      entries = lappend(entries, entry);
    }
  }
  FreeDir(folder);
  return entries;
}

/* One that cannot be read has no path. */
static Listing read_listing(Entry entry) {
  Listing listing = {0};
  FILE* file = AllocateFile(path_of(entry), "r");
  if (!file) return listing;
  if (fscanf(file, "%u ", &listing.table) != 1 || !fgets(listing.path, sizeof listing.path, file)) {
    listing.path[0] = '\0';
  }
  FreeFile(file);
  return listing;
}

/* The index's own file may have been replaced, as by REINDEX, but not its database's folder. */
static bool has_lost_its_folder(Listing listing) {
  get_parent_directory(listing.path);
  return access(listing.path, F_OK) != 0 && errno == ENOENT;
}

/* PostgreSQL empties a dropped relation's file at once, and removes it at a checkpoint. */
static bool has_lost_its_file(const Listing* listing) {
  struct stat status;
  return stat(listing->path, &status) == 0 ? status.st_size == 0 : errno == ENOENT;
}

List* list_databases(bool only_outdated) {
  List* databases = NIL;
  List* entries = read_entries();
  foreach_ptr(Entry, entry, entries) {
    const Listing listing = read_listing(*entry);
    if (has_lost_its_folder(listing)) {
      unlist_index(entry->database, entry->index);
    } else if (!only_outdated || has_lost_its_file(&listing)) {
      databases = list_append_unique_oid(databases, entry->database);
    }
  }
  return databases;
}

List* list_indexes(Oid database) {
  List* indexes = NIL;
  List* entries = read_entries();
  foreach_ptr(Entry, entry, entries) {
    if (entry->database == database) indexes = lappend_oid(indexes, entry->index);
  }
  return indexes;
}

Oid table_if_outdated(Oid database, Oid index) {
  const Listing listing = read_listing((Entry){database, index});
  return has_lost_its_file(&listing) ? listing.table : InvalidOid;
}

void relist_index(Relation index) {
  FILE* file = AllocateFile(path_of((Entry){index->rd_locator.dbOid, index->rd_id}), "w");
  if (!file) return;
  fprintf(file, "%u %s", index->rd_index->indrelid, MAIN_FILE_PATH(index));
  FreeFile(file);
}

void unlist_index(Oid database, Oid index) { unlink(path_of((Entry){database, index})); }
