/* A set of row ids or of encoded TIDs, in a memory context. */
#ifndef GPUANN_PLUGINS_POSTGRES_SCAN_KEY_SET_H
#define GPUANN_PLUGINS_POSTGRES_SCAN_KEY_SET_H

#include "postgres.h"

#include "common/hashfn.h"

typedef struct KeySetEntry {
  int64 key;
  char status;
} KeySetEntry;

#define SH_PREFIX key_set
#define SH_ELEMENT_TYPE KeySetEntry
#define SH_KEY_TYPE int64
#define SH_KEY key
#define SH_HASH_KEY(set, key) murmurhash32((uint32)(key) ^ murmurhash32((uint32)((key) >> 32)))
#define SH_EQUAL(set, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef key_set_hash KeySet;

static inline KeySet* create_key_set(void) {
  enum { kFirstRoom = 32 };
  return key_set_create(CurrentMemoryContext, kFirstRoom, NULL);
}

/* Gives false if it was there already. */
static inline bool add_key(KeySet* set, int64 key) {
  bool was_there;
  key_set_insert(set, key, &was_there);
  return !was_there;
}

#endif
