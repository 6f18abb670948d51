// Files that hold several arrays by name.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "cli/files/layout.hpp"
#include "cli/files/source.hpp"

namespace gpuann::cli {

struct NamedArray {
  std::string name;
  size_t dimensions = 0;  // 0 if it does not hold numbers
  bool integers = false;
};

// The place of the array that the user named, or else of the only one that suits the role. `noun`
// is the format's word for an array.
size_t choose_array(std::span<const NamedArray> arrays, const Source& source, const char* noun);

Matrix read_npz(const Bytes& file, const Source& source, const ShapeCheck& check);
Matrix read_safetensors(const Bytes& file, const Source& source, const ShapeCheck& check);
Matrix read_hdf5(const Bytes& file, const Source& source, const ShapeCheck& check);

}  // namespace gpuann::cli
