// Checks of the arguments that several functions share, which turn them into the library's types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"
#include "src/base/checks.hpp"

namespace gpuann {

template <class Pointer>
void check_not_null(const char* name, Pointer pointer) {
  if (pointer == nullptr) refuse(name, " is NULL");
}

// An array with these extents, none of them negative. It may be null if it is empty.
void check_buffer(const char* name, const void* buffer, size_t element_size,
                  std::initializer_list<int64_t> extents);

template <class Element>
void check_buffer(const char* name, const Element* buffer, std::initializer_list<int64_t> extents) {
  check_buffer(name, buffer, sizeof(Element), extents);
}

// What the header calls the three arguments that give a matrix of vectors.
struct RowNames {
  const char* data;
  const char* type;
  const char* count;
};

constexpr RowNames kVectors{"vectors", "type", "count"};

Rows checked_rows(const RowNames& names, const void* data, int32_t type, int64_t count,
                  int32_t dimension);

Results checked_results(int64_t queries, int64_t k, int64_t* ids, float* distances,
                        int64_t* hit_counts);

// 0 means L2.
Metric checked_metric(int32_t metric);

}  // namespace gpuann
