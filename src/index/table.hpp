// The rows of a trained index: a store on each device, and on the host the ids and their places.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/context/context.hpp"
#include "src/index/id_map.hpp"
#include "src/index/roster.hpp"
#include "src/index/settings.hpp"

namespace gpuann {

// Const members may run side by side. Rows are added through an Insertion, which runs alone.
class Table {
 public:
  Table(Context& context, std::shared_ptr<const Model> model, const Settings& settings);

  const std::shared_ptr<const Model>& model() const { return model_; }
  int64_t rows() const { return id_map_.size(); }
  int64_t list_rows(uint32_t list) const;
  int64_t largest_id() const { return largest_id_; }  // -1 if there are no rows

  // Shard i is on device i. Replicas make up a single shard, which every device holds.
  int32_t shards() const { return static_cast<int32_t>(rosters_.size()); }
  const Roster& roster(int32_t shard) const { return rosters_[shard]; }
  const Store& store(int32_t shard) const { return *stores_[shard]; }

  void plan_for(int64_t rows) { id_map_.plan_for(rows); }

  void search(const Search& search, Call& call) const;

  // Fills in the rows, the longest list and the memory.
  void describe(gpuann_index_info& info) const;

 private:
  friend class Insertion;

  Context& context_;
  std::shared_ptr<const Model> model_;
  IdStorage id_storage_;
  std::vector<std::unique_ptr<Store>> stores_;  // [device]
  std::vector<Roster> rosters_;                 // [shard]
  IdMap id_map_;
  int64_t largest_id_ = -1;
};

}  // namespace gpuann
