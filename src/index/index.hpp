// An index: its settings, its model and its rows, behind a readers-writer lock. It is changed
// through Index, and read through a View.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>

#include "gpuann.h"
#include "src/backend/backend.hpp"
#include "src/base/sync/fair_mutex.hpp"
#include "src/index/attributes.hpp"
#include "src/index/labels.hpp"
#include "src/index/settings.hpp"
#include "src/lists/transaction.hpp"

namespace gpuann {

// The caller's buffers of gpuann_index_add_encoded(). Their widths depend on the model.
struct EncodedInput {
  int64_t count = 0;
  const uint32_t* lists = nullptr;
  const uint8_t* codes = nullptr;
  const uint8_t* vectors = nullptr;
  std::optional<uint64_t> fingerprint = {};  // of that model, unless the caller vouches for it
};

// Thread-safe. Sizes, types and pointers have been validated; options and ids are checked here. Ids
// given by pointer are in host or GPU memory. To read an index, take a View of it.
class Index {
 public:
  Index(std::shared_ptr<Context> context, int32_t dimension, const gpuann_index_options& options);

  // Restores an index, with no rows yet. `model` agrees with `settings`, and may be null before
  // training.
  Index(std::shared_ptr<Context> context, int32_t dimension, const Settings& settings,
        std::shared_ptr<const Model> model);

  const std::shared_ptr<Context>& context() const { return context_; }
  int32_t dimension() const { return dimension_; }
  int32_t attributes() const { return attributes_; }

  // Null unless rows share ids. It is set only while the index is being loaded.
  const Labels* labels() const { return labels_.get(); }
  void set_labels(std::unique_ptr<const Labels> labels) { labels_ = std::move(labels); }

  void train(const Rows& rows, Call& call);
  void retrain(const gpuann_index_options& overrides, Call& call);
  void set_search_defaults(const gpuann_search_options& options, const Call& call);

  // These give the number of rows that were replaced or removed. The `ids` of new rows may be null.
  int64_t add(const Rows& rows, const int64_t* ids, const AttributeInput& attributes,
              KnownIds known, Call& call);
  int64_t add(const EncodedInput& input, const int64_t* ids, const AttributeInput& attributes,
              KnownIds known, Call& call);
  int64_t remove(const int64_t* ids, int64_t count, Call& call);

  // The arguments of gpuann_index_set_attributes(), with a bit in `which` for each to change.
  void set_attributes(const int64_t* ids, int64_t count, const AttributeInput& input, uint8_t which,
                      uint8_t* found, Call& call);

  // A hint, for speed and memory, that add_saved() is about to bring the index to this size.
  void plan_for(int64_t rows);

  // Adds rows from a file, all or none, and reports no progress. A flat index's are in list 0. Any
  // fault in them, or in their ids, is GPUANN_CORRUPT_DATA.
  void add_saved(const EncodedRows& rows, std::span<const int64_t> ids,
                 const Attributes& attributes, Call& call);

  std::unique_ptr<Index> copy(std::shared_ptr<Context> context,
                              const gpuann_index_options& overrides, Call& call) const;

 private:
  friend class View;

  struct Exclusion {
    std::unique_lock<FairMutex> of_long_reads;
    std::unique_lock<FairMutex> of_all_reads;
  };

  Exclusion exclude_readers(const Call& call);
  bool trained() const;
  InvertedLists& invlists_for_rows() const;
  NewIds new_ids(const int64_t* ids, int64_t count, std::vector<int64_t>& buffer, Call& call) const;
  int64_t insert(const NewRows& rows, const NewIds& ids, const AttributeInput& input,
                 KnownIds known, Call& call);
  void replace_invlists(std::unique_ptr<InvertedLists> invlists, Settings settings,
                        const Call& call);

  std::shared_ptr<Context> context_;  // first, since its devices must outlive the lists
  int32_t dimension_;
  int32_t attributes_;  // as in the settings, to be read without a lock
  std::unique_ptr<const Labels> labels_;

  // These are taken in this order. A writer holds `writers_` throughout, and may then read what
  // follows. It holds the other two only while it changes that. It waits for long reads apart from
  // the rest, because a writer that waits for `mutex_` holds up every search that comes after it.
  FairMutex writers_;
  mutable FairMutex long_reads_;
  mutable FairMutex mutex_;
  Settings settings_;

  // Before training it is flat if the index stores vectors, and otherwise null.
  std::unique_ptr<InvertedLists> invlists_;
};

// ---- Reading

enum class Reading : uint8_t {
  brief,    // may run between the pieces of a large add
  lengthy,  // such as a save: changes wait for it where they hold up no search
};

// The index cannot change while a view of it lives. A thread may have only one of each index.
class View {
 public:
  View(const Index& index, const Call& call, Reading reading = Reading::brief) : index_(index) {
    if (reading == Reading::lengthy) long_read_ = index.long_reads_.read(call);
    lock_ = index.mutex_.read(call);
  }

  const std::shared_ptr<Context>& context() const { return index_.context_; }
  int32_t dimension() const { return index_.dimension_; }
  const Settings& settings() const { return index_.settings_; }
  bool trained() const { return index_.trained(); }
  const InvertedLists* invlists() const {
    return index_.invlists_.get();
  }  // null if it cannot hold rows yet
  int64_t rows() const { return invlists() != nullptr ? invlists()->rows() : 0; }

  gpuann_index_info describe() const;

  // The arguments of gpuann_index_read(), gpuann_index_read_attributes() and gpuann_index_encode().
  void read(const int64_t* ids, int64_t count, float* vectors, uint8_t* found, Call& call) const;
  void read_attributes(const int64_t* ids, int64_t count, int64_t* values, uint8_t* nulls,
                       uint8_t* found, Call& call) const;
  void encode(const Rows& rows, uint32_t* lists, uint8_t* codes, uint8_t* stored, Call& call) const;

 private:
  const Index& index_;
  std::shared_lock<FairMutex> long_read_;
  std::shared_lock<FairMutex> lock_;
};

}  // namespace gpuann
