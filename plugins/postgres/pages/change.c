#include "plugins/postgres/pages/change.h"

Change begin_change(Relation index) {
  return (Change){.index = index, .record = GenericXLogStart(index)};
}

static Page include_buffer(Change* change, Buffer buffer, int flags) {
  Page page = GenericXLogRegisterBuffer(change->record, buffer, flags);
  change->buffers[change->count++] = buffer;
  return page;
}

void* change_page(Change* change, BlockNumber block, PageKind kind) {
  /* Only a damaged link leads to a page twice, and locking it again would wait for ever. */
  for (int i = 0; i < change->count; ++i) {
    if (BufferGetBlockNumber(change->buffers[i]) == block) {
      report_damage(change->index, psprintf("Page %u is linked to in a circle.", block));
    }
  }
  const Buffer buffer = pin_page(change->index, block);
  LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
  check_page(change->index, buffer, kind);
  return PageGetContents(include_buffer(change, buffer, 0));
}

Meta* change_meta(Change* change) {
  change->meta_page = change_page(change, kMetaBlock, PAGE_META);
  return &change->meta_page->meta;
}

MetaPage* change_whole_meta_page(Change* change) {
  change_meta(change);
  ((PageHeader)((char*)change->meta_page - kPageHeaderBytes))->pd_lower = kMetaPageBytes;
  return change->meta_page;
}

void* renew_page(Change* change, BlockNumber block, PageKind kind) {
  const Buffer buffer = claim_page(change->index, block);
  return init_page(include_buffer(change, buffer, GENERIC_XLOG_FULL_IMAGE), kind);
}

void* add_page(Change* change, PageKind kind, BlockNumber* link) {
  *link = change->meta_page->meta.pages++;
  return renew_page(change, *link, kind);
}

void finish_change(Change* change) {
  GenericXLogFinish(change->record);
  for (int i = 0; i < change->count; ++i) UnlockReleaseBuffer(change->buffers[i]);
}
