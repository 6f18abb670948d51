#include "plugins/sqlite/table/upkeep.hpp"

#include <algorithm>
#include <cmath>

#include "plugins/common/drift.h"
#include "plugins/common/training.hpp"
#include "plugins/sqlite/storage/code_origin.hpp"

namespace gpuann::sqlite {
namespace {

// Enough to repay loading the model, and few enough for a reader to encode in a moment.
constexpr int64_t kChangesPerUpkeep = 256;

bool is_outgrown(const VectorColumn& column, int64_t trained_rows, int64_t rows) {
  if (column.is_scanned()) return false;
  gpuann_index_options options = column.options;
  options.expected_rows = trained_rows;
  int32_t outgrown = 0;
  call(&gpuann_api::is_training_due, column.dimension, &options, trained_rows != 0, rows,
       &outgrown);
  return outgrown != 0;
}

bool needs_model(const VectorColumn& column, int64_t rows) { return is_outgrown(column, 0, rows); }

// A model of rows that are gone finds their successors badly, as when everything is embedded anew.
// The changes that are not growth count each update once and each deletion twice. A table that was
// trained by hand while small is left alone.
bool is_turned_over(const VectorColumn& column, const Info& info, const Change& last) {
  const int64_t turnover = (last.number - info.trained_through) - (last.rows - info.trained_rows);
  return turnover >= info.trained_rows && needs_model(column, info.trained_rows);
}

// Takes one row from each of many equal stretches, at a place that keeps step with no pattern.
std::vector<float> read_sample(VectorStorage& storage, int64_t rows, int64_t size) {
  constexpr double kGoldenRatio = 1.618033988749895;
  const double stretch = static_cast<double>(rows) / static_cast<double>(size);
  std::vector<float> sample;
  sample.reserve(size * storage.column().dimension);
  const RowVisitor take = [&](const StoredRow& row) { row.append_vector(sample); };
  double passed = 0;
  double taken = 0;
  Statement scan = storage.table().prepare_scan(false);
  for (Query rowids = scan.run(INT64_MIN, INT64_MAX); rowids.step();) {
    const double next = (taken + std::fmod(taken * kGoldenRatio, 1)) * stretch;
    if (++passed <= next) continue;
    storage.visit_row(rowids.integer(0), take);
    ++taken;
  }
  return sample;
}

// Only the commits that encode rows ask, so the last change that was encoded is when one last did.
bool is_judging_due(const VectorColumn& column, const Info& info, const Change& last) {
  const int64_t writes_before = std::max<int64_t>(info.encoded_through - info.trained_through, 0);
  return needs_model(column, info.trained_rows) &&
         plugin_is_judging_due(info.trained_rows, writes_before,
                               last.number - info.trained_through);
}

bool has_drifted(VectorStorage& storage, const Context& context, int64_t rows) {
  const std::vector<float> sample =
      read_sample(storage, rows, std::min<int64_t>(rows, PLUGIN_DRIFT_SAMPLE_ROWS));
  const Index model = storage.load_model(context);
  call(&gpuann_api::index_add, model.get(), sample.data(), GPUANN_TYPE_F32,
       std::ssize(sample) / storage.column().dimension, nullptr, nullptr);
  const IndexFacts facts(model);
  return plugin_has_drifted(&facts.info);
}

// Gives an index with the new model.
Index renew_model(VectorStorage& storage, const Context& context) {
  const VectorColumn& column = storage.column();
  gpuann_index_options options = column.options;
  options.kind = storage.info().kind;
  options.expected_rows = storage.table().last_change().rows;
  Index index = create_index(context, column.dimension, options);

  const int64_t least = IndexFacts(index).info.min_training_rows;
  if (options.expected_rows < least) {
    refuse("the table has ", options.expected_rows, " rows, but training needs ", least);
  }
  const int64_t affordable = plugin::kMostSampleBytes / (column.dimension * sizeof(float));
  const int64_t size = plugin::sample_rows(options.expected_rows, options.lists, affordable);
  const std::vector<float> sample = read_sample(storage, options.expected_rows, size);
  Interruptible interruptible(storage.table().db());
  call(&gpuann_api::index_train, index.get(), sample.data(), GPUANN_TYPE_F32,
       std::ssize(sample) / column.dimension, interruptible.options());
  storage.replace_model(index);
  return index;
}

class Encoder {
 public:
  Encoder(VectorStorage& storage, Index model)
      : storage_(storage), model_(std::move(model)), tag_(tag_of(IndexFacts(model_).info)) {}

  uint32_t tag() const { return tag_; }

  void take(const StoredRow& row) {
    rowids_.push_back(row.rowid());
    row.append_vector(vectors_);
    if (rowids_.size() == piece_rows(storage_.column().dimension)) flush();
  }

  void flush() {
    if (rowids_.empty()) return;
    const size_t code_bytes = IndexFacts(model_).info.code_bytes;
    std::vector<uint32_t> lists(rowids_.size());
    std::vector<uint8_t> codes(rowids_.size() * code_bytes);
    call(&gpuann_api::index_encode, model_.get(), vectors_.data(), GPUANN_TYPE_F32,
         std::ssize(rowids_), lists.data(), codes.data(), nullptr, nullptr);
    for (size_t row = 0; row < rowids_.size(); ++row) {
      const std::span code(&codes[row * code_bytes], code_bytes);
      storage_.put_code(rowids_[row], tag_, lists[row], std::as_bytes(code));
    }
    rowids_.clear();
    vectors_.clear();
  }

 private:
  VectorStorage& storage_;
  Index model_;
  uint32_t tag_;
  std::vector<int64_t> rowids_;
  std::vector<float> vectors_;
};

// Codes are written together, so the first shows whether they are untagged or another model's.
// Those are all replaced, which spares every later load from checking or encoding them.
void encode_rows(VectorStorage& storage, Index model) {
  Encoder encoder(storage, std::move(model));
  const RowVisitor take = [&](const StoredRow& row) { encoder.take(row); };
  const int64_t encoded_through = storage.info().encoded_through;
  if (encoded_through == 0 || storage.first_tag().value_or(encoder.tag()) != encoder.tag()) {
    storage.visit_rows(take);
  } else {
    storage.visit_rows_changed_after(encoded_through, take);
  }
  encoder.flush();
}

void encode_recent_rows(VectorStorage& storage, Connection& connection) {
  if (storage.info().trained_rows != 0) {
    encode_rows(storage, storage.load_model(connection.context()));
  }
  storage.mark_encoded();
  storage.table().trim_log(changes_to_keep(storage.table().last_change().rows));
}

void retire_model(VectorStorage& storage, Connection& connection, int64_t rows) {
  if (needs_model(storage.column(), rows)) return train(storage, connection);
  storage.discard_model();
  connection.forget(storage.table().name());
}

}  // namespace

void keep_up(VectorStorage& storage, Connection& connection) {
  const Info info = storage.info();
  const Change last = storage.table().last_change();
  const VectorColumn& column = storage.column();
  if (is_outgrown(column, info.trained_rows, last.rows)) return train(storage, connection);
  if (is_turned_over(column, info, last)) return retire_model(storage, connection, last.rows);
  if (last.number - info.encoded_through < kChangesPerUpkeep) return;

  try {
    if (is_judging_due(column, info, last) &&
        has_drifted(storage, connection.context(), last.rows)) {
      return retire_model(storage, connection, last.rows);
    }
  } catch (const LibraryError& error) {
    // The old model still serves, so the next try can wait for its turn.
    if (error.status() != GPUANN_CANCELLED) encode_recent_rows(storage, connection);
    throw;
  }
  encode_recent_rows(storage, connection);
}

void train(VectorStorage& storage, Connection& connection) {
  Index model = renew_model(storage, connection.context());
  connection.forget(storage.table().name());
  encode_rows(storage, std::move(model));
  storage.mark_encoded();
}

}  // namespace gpuann::sqlite
