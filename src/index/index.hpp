// An index: its settings, its model and its rows, behind a readers-writer lock.
#pragma once

#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <span>
#include <vector>

#include "gpuann.h"
#include "src/backend/backend.hpp"
#include "src/base/fair_mutex.hpp"
#include "src/index/settings.hpp"

namespace gpuann {

class Context;
class Table;

// Thread-safe. Sizes, types and pointers have been validated; options and ids are checked here.
class Index {
 public:
  Index(std::shared_ptr<Context> context, int32_t dimension, const gpuann_index_options& options);

  // Restores an index, with no rows yet. `model` is null if it was untrained; otherwise it must be
  // consistent in itself, and it decides the settings that are fixed for life. Zeros in `saved`
  // mean defaults, and a bad value there is GPUANN_CORRUPT_DATA. `overrides` are the caller's.
  Index(std::shared_ptr<Context> context, int32_t dimension, const Settings& saved,
        const gpuann_index_options& overrides, std::shared_ptr<const Model> model);

  ~Index();

  int32_t dimension() const { return dimension_; }
  void describe(gpuann_index_info& info, Settings& settings) const;

  void train(const Rows& rows, Call& call);

  // `ids` is in host or GPU memory, or null.
  void add(const Rows& rows, const int64_t* ids, Call& call);

  // A hint, for speed and memory, that add_encoded() is about to bring the index to this size.
  void plan_for(int64_t rows);

  // Adds any number of rows, all or none, and reports no progress. A flat index's are in list 0. A
  // list out of range, or an id that is negative or repeated, is GPUANN_CORRUPT_DATA.
  void add_encoded(const EncodedRows& rows, std::span<const int64_t> ids, Call& call);

  void search(const Rows& queries, const gpuann_search_options& options, const Results& results,
              Call& call) const;

  std::unique_ptr<Index> copy(std::shared_ptr<Context> context,
                              const gpuann_index_options& overrides, Call& call) const;

 private:
  friend class Snapshot;

  void set_up_table(std::shared_ptr<const Model> model);
  Table& trained_table();

  std::shared_ptr<Context> context_;  // first, since its devices must outlive the table
  int32_t dimension_;
  mutable FairMutex mutex_;  // guards what follows
  Settings settings_;
  std::unique_ptr<Table> table_;  // null until trained
};

// Room for `count` rows in the form of EncodedRows. An empty span is skipped.
struct RowBuffers {
  int64_t count = 0;
  std::span<uint32_t> lists = {};
  std::span<int64_t> ids = {};
  std::span<uint8_t> codes = {};
  std::span<uint8_t> vectors = {};
};

// A view of an index, which cannot change while the view lives. Rows are numbered from 0, list
// after list, however they are spread over devices.
class Snapshot {
 public:
  explicit Snapshot(const Index& index);

  int32_t dimension() const { return index_.dimension_; }
  const Settings& settings() const { return index_.settings_; }
  std::shared_ptr<const Model> model() const;  // null if the index is untrained

  int64_t rows() const { return starts_.back(); }
  int64_t list_start(int32_t list) const { return starts_[list]; }
  int64_t list_rows(int32_t list) const { return starts_[list + 1] - starts_[list]; }

  // Copies out the rows numbered from `first`, any number of them. It reports no progress.
  void read(int64_t first, const RowBuffers& out, Call& call) const;

 private:
  const Index& index_;
  std::shared_lock<FairMutex> lock_;
  std::vector<int64_t> starts_;  // [lists + 1]
};

// How many rows of this model to move at a time, so that a piece takes a few MiB.
int64_t piece_rows(const Model& model);

}  // namespace gpuann
