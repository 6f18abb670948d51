// The header of NumPy's .npy format, versions 1 to 3.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cli/files/layout.hpp"

namespace gpuann::cli {

bool is_npy(std::string_view bytes);

// Reads the header alone. A one-dimensional array is one row.
Layout parse_npy(std::string_view bytes);
size_t npy_dimensions(std::string_view bytes);

// For little-endian elements, row after row.
std::string npy_header(Scalar scalar, uint64_t rows, uint64_t columns);

}  // namespace gpuann::cli
