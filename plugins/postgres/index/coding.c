#include "plugins/postgres/index/coding.h"

#include "commands/vacuum.h"

#include "plugins/postgres/crew.h"
#include "plugins/postgres/index/room.h"
#include "plugins/postgres/pages/bulk.h"
#include "plugins/postgres/pages/codes.h"
#include "plugins/postgres/pages/model.h"
#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/server_versions.h"

/* A ledger's codes are written whole, so it waits until one row in so many has none. */
enum { kRowsPerUncoded = 8, kFewestRowsToEncode = 1000 };

/* Whole ledgers. */
typedef struct Batch {
  RowReader rows;
  StringInfoData clocks; /* uint64, of each ledger that gave rows */
} Batch;

typedef struct Encoding {
  Pass pass;
  Meta meta;
  bool is_of_new_index;
  bool has_failed; /* only ever set */
} Encoding;

/* One batch is read, and the codes of the last are stored, while the search process encodes. */
typedef struct Encoder {
  Relation index;
  Encoding* encoding;
  size_t code_bytes;
  Batch* gathering;
  Batch* sent;       /* and not answered, if it has rows */
  const char* codes; /* that are being stored */
} Encoder;

static int count_due(const SlotPage* ledger, uint32 model) {
  const int uncoded = count_uncoded(ledger, model);
  return (int64)uncoded * kRowsPerUncoded >= ledger->rows ? uncoded : 0;
}

bool is_encoding_due(Relation index) {
  MetaPage page;
  read_meta_page(index, &page);
  const Meta meta = page.meta;
  const bool is_reviewed = page.review.models_begun == meta.models_begun &&
                           meta.clock - page.review.clock < kFewestRowsToEncode;
  if (!is_trained(&meta.model) || is_reviewed) return false;
  int due = 0;
  SlotPage ledger;
  for (BlockNumber block = meta.first_ledger; block != kNoPage && due < kFewestRowsToEncode;
       block = ledger.next) {
    VACUUM_DELAY_POINT();
    read_ledger(index, block, &ledger);
    due += count_due(&ledger, meta.model.number);
  }
  if (due < kFewestRowsToEncode) mark_reviewed(index, &meta);
  return due >= kFewestRowsToEncode;
}

static Batch* create_batch(Relation index, const Shape* shape) {
  Batch* batch = palloc_object(Batch);
  batch->rows = create_row_reader(index, shape, 0, PG_UINT64_MAX);
  batch->rows.layout.attributes.bytes = 0;
  initStringInfo(&batch->clocks);
  return batch;
}

static void gather_ledger(Batch* batch, BlockNumber block, const SlotPage* ledger) {
  const int before = batch->rows.count;
  read_rows(&batch->rows, block, ledger, kLedgerSlots);
  if (batch->rows.count == before) return;
  appendBinaryStringInfo(&batch->clocks, (const char*)&ledger->clock, sizeof ledger->clock);
}

static void store_codes(void* argument) {
  const Encoder* self = argument;
  const RowReader* rows = &self->sent->rows;
  const int64* ids = (const int64*)rows->ids.data;
  const uint64* clock = (const uint64*)self->sent->clocks.data;
  const size_t bytes = self->code_bytes;
  for (int row = 0; row < rows->count;) {
    const int64 block = ids[row] / kLedgerSlots;
    char* records = palloc0(rows->layout.capacity * bytes);
    int slot = 0;
    for (; row < rows->count && ids[row] / kLedgerSlots == block; ++row) {
      slot = (int)(ids[row] % kLedgerSlots);
      memcpy(records + slot * bytes, self->codes + row * bytes, bytes);
    }
    const Codes codes = {.clock = *clock++, .model = self->encoding->meta.model.number};
    (self->encoding->is_of_new_index ? write_first_codes : write_codes)(
        self->index, (BlockNumber)block, codes, records, bytes, slot + 1);
    pfree(records);
  }
}

/* Sends the batch that was gathered, unless it is empty, and stores the codes of the one before. */
static Reply exchange_batches(Encoder* self) {
  Batch* answered = self->sent;
  Reply reply = {.outcome = OUTCOME_OK};
  if (answered->rows.count > 0) {
    reply = expect_size(receive_reply(), answered->rows.count * self->code_bytes);
  }
  if (reply.outcome != OUTCOME_OK) return reply;
  const RowReader* next = &self->gathering->rows;
  if (next->count > 0) send_request(REQUEST_ENCODE, PARTS(WHOLE(next->vectors)));

  if (answered->rows.count > 0) {
    self->codes = reply.body;
    const char* failure = write_if_room(store_codes, self);
    pfree((void*)self->codes);
    if (failure && next->count > 0) receive_reply();
    if (failure) return (Reply){.outcome = OUTCOME_FAILED, .body = failure};
  }
  clear_rows(&answered->rows);
  resetStringInfo(&answered->clocks);
  self->sent = self->gathering;
  self->gathering = answered;
  return (Reply){.outcome = OUTCOME_OK};
}

static Reply encode_ledgers(Encoder* self) {
  Reply reply = {.outcome = OUTCOME_OK};
  SlotPage ledger;
  while (reply.outcome == OUTCOME_OK) {
    VACUUM_DELAY_POINT();
    const BlockNumber block = take_ledger(&self->encoding->pass, self->index, &ledger);
    if (block == kNoPage) break;
    if (count_due(&ledger, self->encoding->meta.model.number) > 0)
      gather_ledger(self->gathering, block, &ledger);
    if (has_full_batch(&self->gathering->rows)) reply = exchange_batches(self);
  }
  while (reply.outcome == OUTCOME_OK && self->gathering->rows.count + self->sent->rows.count > 0) {
    reply = exchange_batches(self);
  }
  return reply;
}

static Reply encode_share(Relation index, Encoding* encoding) {
  const Meta* meta = &encoding->meta;
  const Model* model = &meta->model;
  Reply reply = ask(REQUEST_BEGIN_ENCODING, PARTS(PART(&meta->shape, sizeof meta->shape),
                                                  PART(read_model(index, model), model->bytes)));
  reply = expect_size(reply, sizeof(uint64));
  if (reply.outcome == OUTCOME_OK) {
    Encoder self = {index,
                    encoding,
                    *(const uint64*)reply.body,
                    create_batch(index, &meta->shape),
                    create_batch(index, &meta->shape),
                    NULL};
    reply = encode_ledgers(&self);
    ask(REQUEST_ENCODE, NULL, 0);
  }
  if (reply.outcome == OUTCOME_DAMAGED) report_damage(index, reply.body);
  if (reply.outcome != OUTCOME_OK) encoding->has_failed = true;
  return reply;
}

static void help_with_encoding(Relation index, void* encoding) {
  if (find_searcher()) encode_share(index, encoding);
}

PGDLLEXPORT void gpuann_encode_worker(dsm_segment* segment, shm_toc* contents);
void gpuann_encode_worker(dsm_segment* segment, shm_toc* contents) {
  serve_in_crew(contents, help_with_encoding);
}

static Reply encode(Relation index, const Meta* meta, bool is_new, int workers) {
  if (!is_trained(&meta->model)) return (Reply){.outcome = OUTCOME_OK};
  Encoding encoding = {.meta = *meta, .is_of_new_index = is_new};
  begin_pass(&encoding.pass, index, meta->first_ledger);
  Crew crew = begin_crew(index, "gpuann_encode_worker", workers, &encoding.pass, sizeof encoding);
  const Reply reply = encode_share(index, (Encoding*)crew.shared);
  end_crew(&crew);
  if (!encoding.has_failed) mark_reviewed(index, meta);
  /* What a worker left, as for lack of memory, one process may still manage. */
  return encoding.has_failed && crew.context && reply.outcome != OUTCOME_LOST
             ? encode(index, meta, is_new, 0)
             : reply;
}

Reply encode_rows(Relation index, const Meta* meta) { return encode(index, meta, false, 0); }

Reply encode_new_index(Relation index, const Meta* meta, int workers) {
  const int64 batches = meta->rows * (int64)vector_bytes(&meta->shape) / kBatchBytes;
  return encode(index, meta, true, (int)Min(workers, batches));
}
