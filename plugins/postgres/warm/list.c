#include "plugins/postgres/warm/list.h"

#include <unistd.h>

#include "storage/fd.h"

#include "plugins/postgres/backports.h"
#include "plugins/postgres/protocol.h"

typedef struct Entry {
  Oid database;
  Oid index;
} Entry;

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

/* The index's own file may have been replaced, as by REINDEX, but not its database's folder. */
static bool has_lost_its_folder(Entry entry) {
  char path[MAXPGPATH] = "";
  FILE* file = AllocateFile(path_of(entry), "r");
  if (!file) return true;
  const bool has_path = fgets(path, sizeof path, file) != NULL;
  FreeFile(file);
  get_parent_directory(path);
  return !has_path || (access(path, F_OK) != 0 && errno == ENOENT);
}

List* list_databases(void) {
  List* databases = NIL;
  List* entries = read_entries();
  foreach_ptr(Entry, entry, entries) {
    if (has_lost_its_folder(*entry)) {
      unlist_index(entry->database, entry->index);
    } else {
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

void unlist_index(Oid database, Oid index) { unlink(path_of((Entry){database, index})); }
