// The formats, and how a file's is told.
#pragma once

#include <cstdint>
#include <string_view>

#include "cli/files/layout.hpp"
#include "cli/files/source.hpp"

namespace gpuann::cli {

enum class Family : uint8_t {
  vecs,  // each row: int32 columns, then its elements
  bin,   // uint32 rows, uint32 columns, then all the elements
  idx,
  npy,
  npz,
  safetensors,
  hdf5,
  json,
  table,
};

struct Format {
  std::string_view word;  // for --format; that of a vecs or bin file is its extension too
  Family family;
  Scalar scalar = Scalar::f32;       // of a vecs or bin file
  std::string_view delimiters = {};  // that a table may have; a space stands for any blanks
};

// Fails with the words that there are.
const Format& format_called(std::string_view word);

// Both ignore letter case. The second gives a vecs or bin format, or null.
bool has_extension(std::string_view name, std::string_view extension);
const Format* named_format(std::string_view name);

// By the flag, the name or the start of the uncompressed file; null if these do not tell.
const Format* evident_format(const Source& source, std::string_view start);

// Also goes by the sizes in the whole file. Fails with the way out if it cannot tell.
const Format& identify(const Source& source, std::string_view bytes);

}  // namespace gpuann::cli
