#include "src/lists/inverted_lists.hpp"

#include <algorithm>
#include <utility>

#include "src/ivf/drift.hpp"

namespace gpuann {
namespace {

bool has_matrix(const std::vector<Transform>& transforms) {
  return !std::ranges::all_of(transforms, &Transform::normalises);
}

bool is_rotated(const Model& model) {
  if (!model.ivf) return false;
  return has_matrix(model.transforms) || has_matrix(model.ivf->transforms);
}

uint64_t bytes_of(const std::vector<Transform>& transforms) {
  uint64_t floats = 0;
  for (const Transform& each : transforms) floats += each.matrix.size() + each.bias.size();
  return floats * sizeof(float);
}

uint64_t bytes_of(const Model& model) {
  if (!model.ivf) return bytes_of(model.transforms);
  const Ivf& ivf = *model.ivf;
  return bytes_of(model.transforms) + bytes_of(ivf.transforms) + model.codec->table_bytes() +
         sizeof(float) * ivf.lists * (ivf.dimension + (ivf.probes_by_product ? 1 : 0));
}

}  // namespace

InvertedLists::InvertedLists(Context& context, std::shared_ptr<const Model> model,
                             const Layout& layout)
    : context_(context),
      model_(std::move(model)),
      model_charge_(context.host_meter(), bytes_of(*model_)),
      layout_(layout),
      clustered_(model_->ivf && is_clustered(*model_->ivf)),
      blind_spots_(*model_),
      id_map_(context.host_meter()) {
  for (int32_t device = 0; device < context.device_count(); ++device) {
    stores_.push_back(context.device(device).create_store(model_, layout.store));
    if (device == 0 || layout.sharded) list_ids_.emplace_back(*model_, context.host_meter());
  }
}

gpuann_memory_estimate InvertedLists::estimate(Context& context, const Model& shapes,
                                               const Layout& layout, int64_t rows) {
  const int32_t shards = layout.sharded ? context.device_count() : 1;
  const int64_t shard_rows = ceil_div(rows, shards);
  const StoreMemory store = context.device(0).estimate(shapes, layout.store, shard_rows);
  gpuann_memory_estimate estimate{};
  estimate.gpu_bytes = store.gpu_model + store.gpu_rows + store.gpu_vectors;
  estimate.host_bytes = bytes_of(shapes) + IdMap::estimate_bytes(rows) +
                        shards * ListIds::estimate_bytes(shapes, shard_rows) +
                        context.device_count() * store.host;
  return estimate;
}

int64_t InvertedLists::rows() const {
  int64_t total = 0;
  for (const ListIds& each : list_ids_) total += each.rows();
  return total;
}

int64_t InvertedLists::list_rows(uint32_t list) const {
  int64_t total = 0;
  for (const ListIds& each : list_ids_) total += each.rows(list);
  return total;
}

int64_t InvertedLists::first_copies(uint32_t list) const {
  int64_t total = 0;
  for (const ListIds& each : list_ids_) total += each.first_copies(list);
  return total;
}

const Location* InvertedLists::find(int64_t id) const {
  const Location* location = id_map_.find(id);
  return location != nullptr && is_committed(*location) ? location : nullptr;
}

std::shared_ptr<const ChangeLog> InvertedLists::change_log() const {
  const std::lock_guard lock(log_mutex_);
  std::shared_ptr<ChangeLog> log = log_.lock();
  if (!log) log_ = log = std::make_shared<ChangeLog>(context_.host_meter());
  return log;
}

int64_t InvertedLists::batch_rows() const {
  int64_t most = kMaxRows;
  for (const auto& each : stores_) most = std::min(most, each->batch_rows());
  return most;
}

void InvertedLists::encode(const Rows& rows, const RowBuffers& out, Call& call) const {
  for_each_piece(rows.count, batch_rows(), [&](Piece piece) {
    call.report("encoding", piece.start, rows.count);
    const Rows part = rows.slice(piece.start, piece.count);
    const auto batch = stores_.front()->encode(part, call);
    copy_first_lists(*batch, *model_, rows_of(out.lists, piece));
    batch->read(rows_of(out.codes, piece, model_->code_bytes()),
                rows_of(out.vectors, piece, model_->vector_bytes()));
  });
  call.report("encoding", rows.count, rows.count);
}

void InvertedLists::search(const Search& search, Masks masks, Call& call) const {
  const Stores stores{stores_, model_->metric, layout_.sharded, masks, rows() / shards()};
  if (Batcher::takes(context_, search, call)) {
    return batcher_.search(search, masks.data(), call, [&](const Search& batch, Call& batch_call) {
      search_piece(context_, stores, batch, batch_call);
    });
  }
  call.report(kSearchTask, 0, search.queries.count);
  search_batch(context_, stores, search, call);
}

uint64_t InvertedLists::fingerprint() const {
  if (fingerprint_ == 0) fingerprint_ = model_->fingerprint();
  return fingerprint_;
}

void InvertedLists::describe(gpuann_index_info& info) const {
  info.rows = rows();
  info.model_fingerprint = fingerprint();
  info.drift = drift_.read(*this);
  info.merged_searches = batcher_.merged();
  info.rotated = is_rotated(*model_) ? 1 : 0;
  info.vector_bytes = static_cast<int32_t>(model_->vector_bytes());
  for (int32_t list = 0; list < model_->lists(); ++list) {
    info.longest_list = std::max(info.longest_list, list_rows(list));
  }
  info.id_map_bytes = id_map_.bytes();
  for (const ListIds& each : list_ids_) info.id_map_bytes += each.bytes();
  info.host_bytes = info.id_map_bytes + model_charge_.bytes();
  for (const auto& each : stores_) {
    const StoreMemory memory = each->memory();
    info.gpu_model_bytes += memory.gpu_model;
    info.gpu_row_bytes += memory.gpu_rows;
    info.gpu_vector_bytes += memory.gpu_vectors;
    info.host_bytes += memory.host;
  }
}

}  // namespace gpuann
