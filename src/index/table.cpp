#include "src/index/table.hpp"

#include <algorithm>
#include <utility>

#include "src/search/spread.hpp"

namespace gpuann {
namespace {

uint64_t bytes_of(const std::vector<Transform>& transforms) {
  uint64_t floats = 0;
  for (const Transform& each : transforms) floats += each.matrix.size() + each.bias.size();
  return floats * sizeof(float);
}

uint64_t bytes_of(const Model& model) {
  if (!model.quantizer) return bytes_of(model.transforms);
  const Quantizer& quantizer = *model.quantizer;
  return bytes_of(model.transforms) + bytes_of(quantizer.transforms) +
         (quantizer.centroids.size() + quantizer.codebook.size()) * sizeof(float);
}

}  // namespace

Table::Table(Context& context, std::shared_ptr<const Model> model, const Settings& settings)
    : context_(context), model_(std::move(model)) {
  const StoreOptions options = store_options(settings);
  id_storage_ = options.ids;
  for (int32_t device = 0; device < context.device_count(); ++device) {
    stores_.push_back(context.device(device).create_store(model_, options));
    if (device == 0 || settings.distribution == GPUANN_DISTRIBUTION_SHARDS) {
      rosters_.emplace_back(model_->lists());
    }
  }
}

int64_t Table::list_rows(uint32_t list) const {
  int64_t total = 0;
  for (const Roster& each : rosters_) total += each.rows(list);
  return total;
}

void Table::search(const Search& search, Call& call) const {
  const int64_t total = search.queries.count;
  for_each_piece(total, queries_between_reports(context_, call), [&](Piece piece) {
    call.report(kSearchTask, piece.start, total);
    if (shards() == 1) {
      search_replicas(context_, stores_, narrow(search, piece), call);
    } else {
      search_shards(context_, stores_, model_->metric, narrow(search, piece), Earlier::nothing,
                    call);
    }
  });
  call.report(kSearchTask, total, total);
}

void Table::describe(gpuann_index_info& info) const {
  info.rows = rows();
  for (int32_t list = 0; list < model_->lists(); ++list) {
    info.longest_list = std::max(info.longest_list, list_rows(list));
  }
  info.id_map_bytes = id_map_.bytes();
  for (const Roster& each : rosters_) info.id_map_bytes += each.bytes();
  info.host_bytes = info.id_map_bytes + bytes_of(*model_);
  for (const auto& each : stores_) {
    const StoreMemory memory = each->memory();
    info.gpu_model_bytes += memory.gpu_model;
    info.gpu_row_bytes += memory.gpu_rows;
    info.gpu_vector_bytes += memory.gpu_vectors;
    info.host_bytes += memory.host;
  }
}

}  // namespace gpuann
