// The rows of an index under one model, list by list, as in Faiss's InvertedLists. Each device has
// a Store of the codes and vectors; the host knows the id in each slot (ListIds) and the slot of
// each id (IdMap). With several devices, each holds a shard of the rows, or a replica of them all.
// Nothing here depends on the kind of code.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/backend/blind_spots.hpp"
#include "src/context/context.hpp"
#include "src/dispatch/batch.hpp"
#include "src/dispatch/batcher.hpp"
#include "src/lists/change_log.hpp"
#include "src/lists/drift_gauge.hpp"
#include "src/lists/id_map.hpp"
#include "src/lists/list_ids.hpp"

namespace gpuann {

struct Layout {
  StoreOptions store;
  bool sharded = false;  // otherwise every device holds a replica
};

// Room for rows in the form of EncodedRows, and for their ids. An empty span is skipped.
struct RowBuffers {
  int64_t count = 0;
  std::span<uint32_t> lists = {};
  std::span<int64_t> ids = {};
  std::span<uint8_t> codes = {};
  std::span<uint8_t> vectors = {};
  std::span<int64_t> values = {};  // these two as Attributes
  std::span<uint8_t> nulls = {};
};

// Const members may run side by side, and see only what a Transaction has committed.
class InvertedLists {
 public:
  InvertedLists(Context& context, std::shared_ptr<const Model> model, const Layout& layout);

  // What describe() would give as the host's memory and as one GPU's, for `rows` consecutive ids.
  static gpuann_memory_estimate estimate(Context& context, const Model& shapes,
                                         const Layout& layout, int64_t rows);

  Context& context() const { return context_; }
  const std::shared_ptr<const Model>& model() const { return model_; }
  const Layout& layout() const { return layout_; }
  int32_t attributes() const { return layout_.store.attributes; }
  bool clustered() const { return clustered_; }  // is_clustered() of the model
  const BlindSpots& blind_spots() const { return blind_spots_; }

  int64_t rows() const;
  int64_t list_rows(uint32_t list) const;             // with the second copies
  int64_t first_copies(uint32_t list) const;          // the rows that are nearest to its centroid
  int64_t largest_id() const { return largest_id_; }  // that it has held; at first -1
  const Location* find(int64_t id) const;             // null if there is no such row

  // The row that has a copy at this place.
  Location row_at(uint32_t shard, Place place) const {
    if (!list_ids_[shard].row_slots()) return {shard, place.list, place.slot};
    return *id_map_.find(list_ids_[shard].id_at(place));
  }

  // How many rows have been added or removed; one that is replaced counts twice.
  int64_t turnover() const { return rows() + 2 * removed_; }

  // Together these tell one state of the rows from any other. The identity dies with this object.
  const std::shared_ptr<const void>& identity() const { return identity_; }
  uint64_t version() const { return version_; }

  // Commits are logged for as long as anyone holds this.
  std::shared_ptr<const ChangeLog> change_log() const;

  // Shard i is on device i. Replicas make up a single shard, which every device holds.
  int32_t devices() const { return static_cast<int32_t>(stores_.size()); }
  int32_t shards() const { return static_cast<int32_t>(list_ids_.size()); }
  const ListIds& list_ids(int32_t shard) const { return list_ids_[shard]; }
  const Store& store(int32_t device) const { return *stores_[device]; }
  int64_t batch_rows() const;  // that every store takes

  // For lists that are made from others, or from a file: how many rows they are about to get, and
  // the counts that they carry on.
  void plan_for(int64_t rows) { id_map_.plan_for(rows); }
  void continue_ids_of(const InvertedLists& other) { largest_id_ = other.largest_id_; }
  void count_searches_with(const InvertedLists& other) { batcher_.count_with(other.batcher_); }

  // Takes any number of rows, and stores none. It writes no ids.
  void encode(const Rows& rows, const RowBuffers& out, Call& call) const;

  void search(const Search& search, Masks masks, Call& call) const;

  uint64_t fingerprint() const;  // of the model

  // Fills in all that does not follow from the settings of its index.
  void describe(gpuann_index_info& info) const;

 private:
  friend class Transaction;

  bool is_committed(Location location) const {
    return list_ids_[location.shard].is_committed(location.place());
  }

  Context& context_;
  std::shared_ptr<const Model> model_;
  mutable std::atomic<uint64_t> fingerprint_ = 0;  // of the model, once it has been asked for
  Charge model_charge_;
  Layout layout_;
  bool clustered_;
  BlindSpots blind_spots_;
  std::vector<std::unique_ptr<Store>> stores_;  // [device]
  std::vector<ListIds> list_ids_;               // [shard]
  IdMap id_map_;
  int64_t largest_id_ = -1;
  std::shared_ptr<const void> identity_ = std::make_shared<char>();
  uint64_t version_ = 0;
  mutable std::mutex log_mutex_;  // for readers that start the log
  mutable std::weak_ptr<ChangeLog> log_;
  int64_t removed_ = 0;  // or replaced
  mutable Batcher batcher_;
  mutable DriftGauge drift_;
};

}  // namespace gpuann
