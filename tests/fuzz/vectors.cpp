// Fuzzes the command line's readers of vectors and ids. The input is a file's name, perhaps a tab
// and the column to pick, a newline, and the file's contents.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "cli/files/read.hpp"

namespace gpuann::cli {
namespace {

void read_as_vectors(const Bytes& contents, const Source& source) {
  const Vectors vectors = parse_vectors(contents, source, any_shape);
  const bool halves = vectors.type == GPUANN_TYPE_F16 || vectors.type == GPUANN_TYPE_BF16;
  const size_t element = vectors.type == GPUANN_TYPE_F32 ? 4 : halves ? 2 : 1;
  // Copying reads each byte, so that one outside the file is noticed.
  const std::vector<char> copy(vectors.bytes.view.begin(), vectors.bytes.view.end());
  if (copy.size() != vectors.count * element * vectors.dimension) std::abort();
}

void read_as_ids(const Bytes& contents, const Source& source) {
  const IdMatrix matrix = parse_ids(contents, source, any_shape);
  if (std::ssize(matrix.ids) != matrix.rows * matrix.columns) std::abort();
}

void run(std::string_view input) {
  const size_t newline = input.find('\n');
  if (newline == std::string_view::npos) return;
  const auto file = std::make_shared<std::vector<char>>(input.begin() + newline + 1, input.end());
  const std::string_view words = input.substr(0, newline);
  const size_t tab = std::min(words.find('\t'), words.size());
  for (const Role role : {Role::base, Role::row_ids, Role::truth}) {
    const Source source{.role = role,
                        .path = std::string(words.substr(0, tab)),
                        .column = std::string(words.substr(std::min(tab + 1, words.size())))};
    try {
      (holds_ids(role) ? read_as_ids : read_as_vectors)(bytes_of(file), source);
    } catch (const std::runtime_error& refusal) {
      if (std::string_view(refusal.what()).empty()) std::abort();
    }
  }
}

}  // namespace
}  // namespace gpuann::cli

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gpuann::cli::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
