// Faiss lets rows share an id, as the passages of one document may. An index has one row for each
// id, so the rows of such a file are numbered in the order of their ids, which keeps the order of
// ties, and hits get their own ids back on the way out.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "src/base/call.hpp"
#include "src/base/memory_meter.hpp"
#include "src/context/context.hpp"

namespace gpuann {

class Labels {
 public:
  // Null, with `ids` as they were, if none is repeated or one is negative. Otherwise each is
  // replaced by its row's number.
  static std::unique_ptr<const Labels> number_rows(Context& context, std::span<int64_t> ids);

  Labels(Context& context, std::vector<int64_t> ascending_ids);

  std::unique_ptr<const Labels> copy(Context& context) const;

  // Turns the numbers in the caller's buffer of hits into ids.
  void restore(int64_t* hits, int64_t count, Call& call) const;

  // For whatever takes an id to mean one row.
  [[noreturn]] void refuse(const char* what) const;

 private:
  Context& context_;
  Charge charge_;
  std::vector<int64_t> ids_;  // [number]
};

}  // namespace gpuann
