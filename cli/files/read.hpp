// Reading vectors and ids, in any format of formats.hpp, gzipped or not.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/files/bytes.hpp"
#include "cli/files/source.hpp"
#include "gpuann.h"

namespace gpuann::cli {

// Dense rows, as the library takes them.
struct Vectors {
  Bytes bytes;
  int32_t type = GPUANN_TYPE_F32;
  int32_t dimension = 0;
  int64_t count = 0;
  std::string remark = {};    // a line for the user, if part of the file was left out
  std::string distance = {};  // the file's own word for its metric, if it has one

  const void* data() const { return bytes.view.data(); }

  Vectors slice(int64_t first, int64_t length) const {
    const size_t row_bytes = bytes.view.size() / count;
    const std::string_view part = bytes.view.substr(first * row_bytes, length * row_bytes);
    return {{part, bytes.owner}, type, dimension, length};
  }
};

struct IdMatrix {
  std::vector<int64_t> ids;  // [rows][columns]
  int64_t rows = 0;
  int64_t columns = 0;

  std::span<const int64_t> row(int64_t r) const {
    return std::span(ids).subspan(r * columns, columns);
  }
};

// Types that the library takes are kept, and used in place where the file's rows are dense. All
// others become float.
Vectors parse_vectors(const Bytes& contents, const Source& source, const ShapeCheck& check);
IdMatrix parse_ids(const Bytes& contents, const Source& source, const ShapeCheck& check);

Vectors read_vectors(const Source& source, const ShapeCheck& check);
IdMatrix read_ids(const Source& source, const ShapeCheck& check);

// Fails unless the vectors have `dimension` components.
Vectors read_queries(const Source& source, int32_t dimension);

}  // namespace gpuann::cli
