#include "plugins/postgres/pages/patch.h"

#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/s_lock.h"

/* Another Patch holds a page for far less time than it takes to sleep and be woken. */
static void lock_eagerly(Buffer buffer) {
  enum { kTries = 64, kPausesBetween = 4 };
  for (int i = 0; i < kTries; ++i) {
    if (ConditionalLockBuffer(buffer)) return;
    for (int j = 0; j < kPausesBetween; ++j) SPIN_DELAY();
  }
  LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
}

void* patch_page(Patch* patch, BlockNumber block, PageKind kind) {
  const Buffer buffer = pin_page(patch->index, block);
  lock_eagerly(buffer);
  check_page(patch->index, buffer, kind);
  patch->buffers[patch->page_count++] = buffer;
  return PageGetContents(BufferGetPage(buffer));
}

void begin_patching(void) { START_CRIT_SECTION(); }

void note_patched(Patch* patch, const void* bytes, size_t size) {
  for (int page = 0; page < patch->page_count; ++page) {
    const uintptr_t offset = (uintptr_t)bytes - (uintptr_t)BufferGetPage(patch->buffers[page]);
    if (offset >= BLCKSZ) continue;
    patch->parts[patch->part_count++] = (struct PatchedPart){page, bytes, {offset, size}};
  }
}

/* generic_xlog.c gives the format: for each page, fragments of an offset, a length and the bytes.
 */
static void log_patch(Patch* patch) {
  XLogBeginInsert();
  for (int page = 0; page < patch->page_count; ++page) {
    XLogRegisterBuffer(page, patch->buffers[page], REGBUF_STANDARD);
  }
  for (struct PatchedPart* part = patch->parts; part < patch->parts + patch->part_count; ++part) {
    XLogRegisterBufData(part->page, (char*)part->place, sizeof part->place);
    XLogRegisterBufData(part->page, (char*)part->bytes, part->place[1]);
  }
  const XLogRecPtr lsn = XLogInsert(RM_GENERIC_ID, 0);
  for (int page = 0; page < patch->page_count; ++page) {
    PageSetLSN(BufferGetPage(patch->buffers[page]), lsn);
  }
}

void finish_patch(Patch* patch) {
  for (int page = 0; page < patch->page_count; ++page) MarkBufferDirty(patch->buffers[page]);
  if (RelationNeedsWAL(patch->index)) log_patch(patch);
  END_CRIT_SECTION();
  drop_patch(patch);
}

void drop_patch(Patch* patch) {
  for (int page = 0; page < patch->page_count; ++page) UnlockReleaseBuffer(patch->buffers[page]);
}
