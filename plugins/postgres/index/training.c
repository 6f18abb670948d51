#include "plugins/postgres/index/training.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/backend_progress.h"

#include "plugins/common/drift.h"
#include "plugins/postgres/client/sync.h"
#include "plugins/postgres/index/coding.h"
#include "plugins/postgres/index/methods.h"
#include "plugins/postgres/index/room.h"
#include "plugins/postgres/options.h"
#include "plugins/postgres/pages/model.h"
#include "plugins/postgres/pages/reading.h"
#include "plugins/postgres/scratch.h"

enum { kFewestRowsToTrain = 10000, kLeastOutgrowth = 2 };

typedef struct Training {
  Relation index;
  bool is_new; /* the index, so that nobody searches it yet */
} Training;

/* Leaves each row in the copy of a ledger with the chance `share`. */
static void thin_at_random(SlotPage* ledger, double share, pg_prng_state* random) {
  for (Slot* slot = ledger->slots; slot < ledger->slots + kLedgerSlots; ++slot) {
    if (pg_prng_double(random) >= share) ItemPointerSetInvalid(&slot->tid);
  }
}

/* For training, every ledger gives its share from its first pages. That reads little, and still
 * covers a table that is sorted by anything. But such runs of rows would seem to crowd a few lists,
 * so the small sample that judges a model is drawn row by row. */
static Reply send_sample(Relation index, const Meta* meta, TrainingPlan plan) {
  RowReader rows = create_row_reader(index, &meta->shape, 0, PG_UINT64_MAX);
  rows.layout.attributes.bytes = 0;
  const double share = (double)plan.sample_rows / (double)meta->rows;
  double owed = 0.5;
  pg_prng_state random;
  pg_prng_seed(&random, meta->clock);
  Reply reply = {.outcome = OUTCOME_OK};
  SlotPage ledger;
  for (BlockNumber block = meta->first_ledger; block != kNoPage && reply.outcome == OUTCOME_OK;
       block = ledger.next) {
    read_ledger(index, block, &ledger);
    if (plan.step == STEP_JUDGE) {
      thin_at_random(&ledger, share, &random);
      read_rows(&rows, block, &ledger, kLedgerSlots);
    } else {
      owed += share * ledger.rows;
      const int before = rows.count;
      read_rows(&rows, block, &ledger, (int)Min(owed, kLedgerSlots));
      owed -= rows.count - before;
    }
    if (has_full_batch(&rows) || ledger.next == kNoPage) {
      reply = ask(REQUEST_ADD_SAMPLE, PARTS(WHOLE(rows.vectors)));
      clear_rows(&rows);
    }
  }
  return reply;
}

typedef struct NewModel {
  Relation index;
  const char* bytes;
  size_t size;
  Model spare;
} NewModel;

static void write_new_model(void* argument) {
  NewModel* model = argument;
  model->spare = write_spare_model(model->index, model->bytes, model->size);
}

/* The new model's codes are written and its cache is loaded before the switch, so that no query has
 * to wait for them. A model that proves too large to load is still kept, for a later budget or
 * another machine. */
static Reply adopt_model(const Training* training, TrainedModel summary, const char* bytes,
                         size_t size) {
  Relation index = training->index;
  NewModel model = {.index = index, .bytes = bytes, .size = size};
  const char* failure = write_if_room(write_new_model, &model);
  if (failure) {
    hang_up(); /* frees what the search process keeps of the training */
    return (Reply){.outcome = OUTCOME_FAILED, .body = failure};
  }
  Meta meta = read_meta(index);
  meta.model = model.spare;
  meta.model.lists = summary.lists;
  meta.model.probes = summary.probes;
  if (training->is_new) {
    switch_to_model(index, &meta.model);
    return (Reply){.outcome = OUTCOME_OK};
  }

  Reply reply = encode_rows(index, &meta);
  if (reply.outcome != OUTCOME_LOST) reply = sync_cache(index, &meta, SYNC_SPARE);
  if (reply.outcome == OUTCOME_LOST) return reply;
  CHECK_FOR_INTERRUPTS(); /* the last moment at which cancelling keeps the old model */
  switch_to_model(index, &meta.model);
  return reply.outcome == OUTCOME_OK ? sync_cache(index, &meta, SYNC_PREWARM) : reply;
}

static TrainingPlan plan_in(Reply reply) { return *(const TrainingPlan*)reply.body; }

static bool is_judging_due(const Meta* meta) {
  const Model* model = &meta->model;
  const int64 writes = writes_under(meta);
  const uint32 unjudged = (uint32)writes - model->judged_writes;
  return is_trained(model) && model->rows > 0 &&
         plugin_is_judging_due(model->rows, writes - unjudged, writes);
}

/* Gives the TrainingPlan that follows the judgement. The caller's lock keeps the model in place. */
static Reply judge_model(Relation index, const Meta* meta, const TrainingRequest* request,
                         TrainingPlan plan) {
  Reply reply = send_sample(index, meta, plan);
  if (reply.outcome != OUTCOME_OK) return reply;
  const char* model = read_model(index, &meta->model);
  reply = ask(REQUEST_JUDGE_MODEL,
              PARTS(PART(request, sizeof *request), PART(model, meta->model.bytes)));
  reply = expect_size(reply, sizeof(TrainingPlan));
  if (reply.outcome == OUTCOME_OK && plan_in(reply).step == STEP_KEEP) {
    mark_judged(index, writes_under(meta));
  }
  return reply;
}

static Reply train(void* argument) {
  const Training* training = argument;
  Relation index = training->index;
  const Meta meta = read_meta(index);
  const TrainingRequest request = {.options = library_options(index, &meta),
                                   .rows = meta.rows,
                                   .model_rows = meta.model.rows,
                                   .model_rows_left = meta.model.rows_left,
                                   .shape = meta.shape,
                                   .trained = is_trained(&meta.model),
                                   .is_judging_due = is_judging_due(&meta)};
  const struct iovec body = PART(&request, sizeof request);

  Reply reply = expect_size(ask(REQUEST_PLAN_TRAINING, &body, 1), sizeof(TrainingPlan));
  if (reply.outcome == OUTCOME_OK && plan_in(reply).step == STEP_JUDGE) {
    reply = judge_model(index, &meta, &request, plan_in(reply));
  }
  if (reply.outcome != OUTCOME_OK || plan_in(reply).step == STEP_KEEP) return reply;
  if (plan_in(reply).step == STEP_DISCARD) return adopt_model(training, (TrainedModel){0}, NULL, 0);

  reply = send_sample(index, &meta, plan_in(reply));
  if (reply.outcome != OUTCOME_OK) return reply;
  reply = expect_size(ask(REQUEST_TRAIN, &body, 1), sizeof(TrainedModel));
  if (reply.outcome == OUTCOME_DAMAGED) report_damage(index, reply.body);
  if (reply.outcome != OUTCOME_OK) return reply;

  const TrainedModel* summary = (const TrainedModel*)reply.body;
  return adopt_model(training, *summary, reply.body + sizeof *summary,
                     reply.size - sizeof *summary);
}

/* The library decides. This only saves starting the search process, and CUDA, to hear a no. */
static bool may_be_outgrown(const Meta* meta) {
  const Model* model = &meta->model;
  if (!is_trained(model)) return meta->rows >= kFewestRowsToTrain;
  return model->rows_left * kLeastOutgrowth <= Max(meta->rows, model->rows);
}

static void warn_of_failure(Relation index, const char* undone, Reply reply) {
  if (reply.outcome == OUTCOME_OK) return;
  ereport(WARNING, errmsg("gpuann index \"%s\" could not be %s: %s", RelationGetRelationName(index),
                          undone, reply.body));
}

/* Says whether it went well. */
static bool train_if_due(Training training) {
  Relation index = training.index;
  const Meta before = read_meta(index);
  if (!may_be_outgrown(&before) && !is_judging_due(&before)) return true;

  MemoryContext outer = begin_scratch("gpuann training");
  const Reply reply = converse_persistently(train, &training);
  warn_of_failure(
      index, read_meta(index).model.number != before.model.number ? "loaded" : "trained", reply);
  end_scratch(outer);
  return reply.outcome == OUTCOME_OK;
}

void train_new_index(Relation index) {
  pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_TRAINING);
  train_if_due((Training){index, true});
}

static Reply encode_present_rows(void* index) {
  const Meta meta = read_meta(index);
  return encode_rows(index, &meta);
}

typedef struct NewIndex {
  Relation index;
  int workers;
} NewIndex;

static Reply encode_and_load(void* argument) {
  const NewIndex* built = argument;
  Relation index = built->index;
  const Meta meta = read_meta(index);
  const Reply reply = encode_new_index(index, &meta, built->workers);
  return reply.outcome == OUTCOME_LOST ? reply : sync_cache(index, &meta, SYNC_PREWARM);
}

void load_new_index(Relation index, int workers) {
  const Meta meta = read_meta(index);
  if (!is_trained(&meta.model)) return;
  pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, PHASE_LOADING);
  MemoryContext outer = begin_scratch("gpuann loading");
  warn_of_failure(index, "loaded",
                  converse_persistently(encode_and_load, &(NewIndex){index, workers}));
  end_scratch(outer);
}

void maintain_index(Relation index) {
  if (!train_if_due((Training){index, false}) || !is_encoding_due(index)) return;
  MemoryContext outer = begin_scratch("gpuann encoding");
  warn_of_failure(index, "encoded", converse_persistently(encode_present_rows, index));
  end_scratch(outer);
}
