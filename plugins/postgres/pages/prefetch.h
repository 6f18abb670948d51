/* Asking for pages ahead of their use: from the disk, or from memory into the processor's cache.
 * Waiting for memory is most of what a hit costs, and such waits can overlap. */
#ifndef GPUANN_PLUGINS_POSTGRES_PAGES_PREFETCH_H
#define GPUANN_PLUGINS_POSTGRES_PAGES_PREFETCH_H

#include "postgres.h"

#include "access/htup_details.h"
#include "storage/buf_internals.h"
#include "storage/bufmgr.h"

static inline void prefetch_bytes(const void* bytes, size_t size) {
  enum { kLineBytes = 64, kOuterCaches = 2 };
  for (size_t done = 0; done < size; done += kLineBytes) {
    __builtin_prefetch((const char*)bytes + done, 0, kOuterCaches);
  }
}

/* Gives where the page lay just now, or NULL. That is neither pinned nor locked, and so is good
 * only for prefetching more. */
static inline Page prefetch_page(Relation relation, BlockNumber block) {
  const Buffer buffer = PrefetchBuffer(relation, MAIN_FORKNUM, block).recent_buffer;
  if (buffer <= InvalidBuffer) return NULL; /* not there yet, or of a temporary table */
  __builtin_prefetch(GetBufferDescriptor(buffer - 1), 1);
  __builtin_prefetch(BufferGetBlock(buffer));
  return BufferGetBlock(buffer);
}

/* Of a heap page that prefetch_page gave, or NULL. */
static inline void prefetch_tuple(Page page, OffsetNumber offset) {
  if (!page || offset > MaxHeapTuplesPerPage) return;
  const ItemIdData item = *PageGetItemId(page, offset);
  if (item.lp_off + item.lp_len <= BLCKSZ) prefetch_bytes(page + item.lp_off, item.lp_len);
}

#endif
