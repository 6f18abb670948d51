#include "src/index/index.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

#include "src/base/checks.hpp"
#include "src/index/insertion.hpp"
#include "src/index/table.hpp"
#include "src/search/parts.hpp"
#include "src/training/recipe.hpp"

namespace gpuann {
namespace {

// A CPU encodes a whole batch too slowly for a progress bar.
constexpr int64_t kRowsPerThreadBetweenReports = 4096;

int64_t rows_between_reports(Context& context, const Call& call) {
  if (call.progress == nullptr || context.has_gpus()) return INT64_MAX;
  return kRowsPerThreadBetweenReports * context.threads().threads();
}

// Gives the caller's ids in host memory, which may be `buffer`.
std::span<const int64_t> ids_on_host(Context& context, const int64_t* ids, size_t count,
                                     std::vector<int64_t>& buffer, Call& call) {
  if (context.device(0).on_host(ids, call)) return {ids, count};
  buffer.resize(count);
  context.download(buffer.data(), ids, count * sizeof(int64_t), call);
  return buffer;
}

void check_lists(std::span<const uint32_t> lists, const Model& model) {
  const uint32_t largest = std::ranges::max(lists);
  if (largest >= static_cast<uint32_t>(model.lists())) {
    fail(GPUANN_CORRUPT_DATA, "a row is in list ", largest, ", but there are ", model.lists());
  }
}

void copy_rows(const Snapshot& from, const Model& model, Index& to, Call& call) {
  std::vector<uint32_t> lists;
  std::vector<int64_t> ids;
  std::vector<uint8_t> codes;
  std::vector<uint8_t> vectors;
  to.plan_for(from.rows());
  for_each_piece(from.rows(), piece_rows(model), [&](Piece piece) {
    lists.resize(piece.count);
    ids.resize(piece.count);
    codes.resize(piece.count * model.code_bytes());
    vectors.resize(piece.count * model.vector_bytes());
    from.read(piece.start, {piece.count, lists, ids, codes, vectors}, call);
    to.add_encoded({lists, codes, vectors}, ids, call);
    call.report("copying", piece.end(), from.rows());
  });
}

}  // namespace

Index::Index(std::shared_ptr<Context> context, int32_t dimension,
             const gpuann_index_options& options)
    : context_(std::move(context)),
      dimension_(dimension),
      settings_(resolve_settings(dimension, options)) {
  set_up_table(nullptr);
}

Index::Index(std::shared_ptr<Context> context, int32_t dimension, const Settings& saved,
             const gpuann_index_options& overrides, std::shared_ptr<const Model> model)
    : context_(std::move(context)),
      dimension_(dimension),
      settings_(restore_settings(dimension, saved, overrides, model.get())) {
  set_up_table(std::move(model));
}

Index::~Index() = default;

// A flat index has nothing to learn, so it has a table from the start.
void Index::set_up_table(std::shared_ptr<const Model> model) {
  if (!model && is_flat(settings_)) {
    model = std::make_shared<const Model>(untrained_model(dimension_, settings_));
  }
  if (model) table_ = std::make_unique<Table>(*context_, std::move(model), settings_);
}

Table& Index::trained_table() {
  if (!table_) refuse("the index is not trained: call gpuann_index_train before adding rows");
  return *table_;
}

void Index::describe(gpuann_index_info& info, Settings& settings) const {
  const std::shared_lock lock(mutex_);
  settings = settings_;
  info = {};
  info.dimension = dimension_;
  info.trained = table_ ? 1 : 0;
  info.code_bytes = CodeShape{dimension_, settings_.subquantizers, settings_.bits}.code_bytes();
  info.min_training_rows = min_training_rows(settings_);
  info.page_rows = kPageRows;
  if (table_) table_->describe(info);
}

void Index::train(const Rows& rows, Call& call) {
  const std::unique_lock lock(mutex_);
  Device& device = context_->device(0);
  const Metric metric = metric_of(settings_);
  if (is_flat(settings_)) {
    if (rows.count > 0) device.sample(rows, metric == Metric::cosine, {}, call);
    return;
  }
  if (table_ && table_->rows() > 0) {
    refuse("the index has ", table_->rows(), " rows, but must be empty to be trained");
  }
  if (rows.count < min_training_rows(settings_)) {
    refuse("count is ", rows.count, ", but training needs at least ", min_training_rows(settings_),
           " rows: one for each list, and one for each of the 2^bits codewords");
  }
  // A model from a Faiss file may have had more components to encode than the rows have.
  check_range("subquantizers", settings_.subquantizers, 1, dimension_);

  const Settings chosen = settings_for_training(settings_, rows.count);
  const CodeShape shape{dimension_, chosen.subquantizers, chosen.bits};
  auto model = std::make_shared<Model>(untrained_model(dimension_, chosen));
  model->quantizer =
      train_quantizer(device, rows, {metric, shape, chosen.lists, chosen.seed}, call);
  table_ = std::make_unique<Table>(*context_, std::move(model), chosen);
  settings_ = chosen;
}

void Index::add(const Rows& rows, const int64_t* ids, Call& call) {
  const std::unique_lock lock(mutex_);
  Table& table = trained_table();
  if (rows.count == 0) return;
  check_room(table, rows.count);

  std::vector<int64_t> buffer;
  const NewIds new_ids =
      ids == nullptr
          ? NewIds(table.largest_id(), rows.count)
          : NewIds(ids_on_host(*context_, ids, rows.count, buffer, call), GPUANN_INVALID_ARGUMENT);
  Insertion insertion(table, rows, new_ids);
  const int64_t most = std::min(insertion.most_rows(), rows_between_reports(*context_, call));
  for_each_piece(rows.count, most, [&](Piece piece) {
    call.report("adding", piece.start, rows.count);
    insertion.write(piece, call);
  });
  call.report("adding", rows.count, rows.count);
  insertion.commit();
}

void Index::plan_for(int64_t rows) {
  const std::unique_lock lock(mutex_);
  Table& table = trained_table();
  check_room(table, rows - table.rows());
  table.plan_for(rows);
}

void Index::add_encoded(const EncodedRows& rows, std::span<const int64_t> ids, Call& call) {
  const std::unique_lock lock(mutex_);
  Table& table = trained_table();
  if (ids.empty()) return;
  check_room(table, std::ssize(ids));
  check_lists(rows.lists, *table.model());

  const NewIds new_ids(ids, GPUANN_CORRUPT_DATA);
  Insertion insertion(table, rows, new_ids);
  for_each_piece(new_ids.count(), insertion.most_rows(),
                 [&](Piece piece) { insertion.write(piece, call); });
  insertion.commit();
}

void Index::search(const Rows& queries, const gpuann_search_options& options,
                   const Results& results, Call& call) const {
  const std::shared_lock lock(mutex_);
  const Model* model = table_ ? table_->model().get() : nullptr;
  const Search resolved = resolve_search(settings_, model, queries, options, results);
  if (table_ && table_->rows() > 0) {
    table_->search(resolved, call);
  } else {
    write_no_hits(*context_, metric_of(settings_), queries.count, results, call);
  }
}

std::unique_ptr<Index> Index::copy(std::shared_ptr<Context> context,
                                   const gpuann_index_options& overrides, Call& call) const {
  const Snapshot from(*this);
  const std::shared_ptr<const Model> model = from.model();
  auto to = std::make_unique<Index>(std::move(context), dimension_, settings_, overrides, model);
  if (model) copy_rows(from, *model, *to, call);
  return to;
}

}  // namespace gpuann
