// Shapes and options in words, for the message of a failed check.
#pragma once

#include <cstdint>
#include <string>

#include "gpuann.h"
#include "tests/support/data.hpp"
#include "tests/support/handles.hpp"

namespace gpuann::test {

const char* metric_name(int32_t metric);
const char* type_name(int32_t type);
const char* scan_name(int32_t scan);

std::string describe(const Matrix& matrix);
std::string describe(const Index& index);
std::string describe(const Call& call);

// The slots of one query around `rank`, as id:distance.
std::string excerpt(const Hits& hits, int64_t query, int64_t rank);

}  // namespace gpuann::test
