// Reading an index.
#pragma once

#include <cstdint>
#include <memory>
#include <shared_mutex>

#include "src/filter/filter.hpp"
#include "src/index/index.hpp"

namespace gpuann {

// The options of a search, with their filter behind its handle.
struct SearchOptions {
  gpuann_search_options given{};
  std::shared_ptr<const Filter> filter;
  int32_t widening = 1;  // a factor on the probes; kMaxLists reaches every list
};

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
  const Table* table() const { return index_.table_.get(); }  // null if it cannot hold rows yet
  int64_t rows() const { return table() != nullptr ? table()->rows() : 0; }

  gpuann_index_info describe() const;

  void search(const Rows& queries, const SearchOptions& options, const Results& results,
              Call& call) const;

  // The arguments of gpuann_index_read() and gpuann_index_encode().
  void read(const int64_t* ids, int64_t count, float* vectors, uint8_t* found, Call& call) const;
  void encode(const Rows& rows, uint32_t* lists, uint8_t* codes, uint8_t* stored, Call& call) const;

 private:
  const Index& index_;
  std::shared_lock<FairMutex> long_read_;
  std::shared_lock<FairMutex> lock_;
};

}  // namespace gpuann
