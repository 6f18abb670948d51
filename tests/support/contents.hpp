// The rows that an index should hold, kept the plain way, and the kinds of index to hold them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "gpuann.h"
#include "tests/support/data.hpp"
#include "tests/support/handles.hpp"
#include "tests/support/verdict.hpp"

namespace gpuann::test {

constexpr int32_t kAllProbes = INT32_MAX;

class Contents {
 public:
  Contents(const Matrix& vectors, const Ids& ids);

  // As the calls of an index.
  int64_t upsert(const Matrix& vectors, const Ids& ids);
  int64_t remove(const Ids& ids);

  int64_t rows() const { return std::ssize(rows_); }
  Ids ids() const;  // ascending
  Matrix vectors(const Ids& ids) const;

 private:
  int32_t dimension_;
  std::map<int64_t, Floats> rows_;
};

// Each scan finds these ids and no others, and each id reads back as its vector, or as the code
// that its vector gets.
Verdict holds(const std::string& device, const Index& index, const Contents& contents);

struct Layout {
  std::string devices;
  gpuann_index_options options;
};

// Small indexes that between them keep and search their rows in every way, on one or more devices.
std::vector<Layout> every_layout(const std::string& device);

}  // namespace gpuann::test
