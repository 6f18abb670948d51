// safetensors: a uint64, a header of that many bytes, and the tensors. The header is JSON:
// {"name": {"dtype": "F32", "shape": [100, 8], "data_offsets": [0, 3200]}, "__metadata__": ...}
#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "cli/files/arrays/arrays.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

std::optional<Scalar> tensor_scalar(const nlohmann::json& tensor) {
  // In the order of Scalar.
  constexpr std::array<std::string_view, 12> kNames = {"U8",  "I8",  "U16", "I16", "U32", "I32",
                                                       "U64", "I64", "F16", "F32", "F64", "BF16"};
  const auto type = tensor.at("dtype").get<std::string>();
  const auto* known = std::ranges::find(kNames, type == "BOOL" ? "U8" : type);
  if (known == kNames.end()) return {};
  return static_cast<Scalar>(known - kNames.begin());
}

// The JSON library would turn a fraction or a negative number into a size without a word.
std::vector<uint64_t> sizes_in(const nlohmann::json& tensor, const char* key) {
  const nlohmann::json& sizes = tensor.at(key);
  if (!sizes.is_array() ||
      !std::all_of(sizes.begin(), sizes.end(), std::mem_fn(&nlohmann::json::is_number_unsigned))) {
    fail("its ", key, " must be a list of integers from 0");
  }
  return sizes.get<std::vector<uint64_t>>();
}

Layout tensor_layout(const nlohmann::json& tensor, size_t data_start, size_t file_bytes) {
  const std::optional<Scalar> scalar = tensor_scalar(tensor);
  if (!scalar) {
    fail("its dtype is ", excerpt(tensor.at("dtype").get<std::string>()),
         "; it must be F16, BF16, F32, F64 or an integer");
  }
  const std::vector<uint64_t> ends = sizes_in(tensor, "data_offsets");
  if (ends.size() != 2 || ends[0] > ends[1]) fail("its data_offsets must be a start and an end");
  if (ends[1] > file_bytes - data_start) fail("the file is cut short");
  const Layout layout =
      shaped({.scalar = *scalar, .offset = data_start + ends[0]}, sizes_in(tensor, "shape"));
  check_size(layout, ends[1] - ends[0]);
  return layout;
}

}  // namespace

Matrix read_safetensors(const Bytes& file, const Source& source, const ShapeCheck& check) try {
  constexpr size_t kLengthBytes = sizeof(uint64_t);
  const std::string_view bytes = file.view;
  if (bytes.size() < kLengthBytes || load<uint64_t>(bytes.data()) > bytes.size() - kLengthBytes) {
    fail("the file is cut short in its header");
  }
  const size_t data_start = kLengthBytes + load<uint64_t>(bytes.data());
  auto header = nlohmann::json::parse(bytes.data() + kLengthBytes, bytes.data() + data_start);
  header.erase("__metadata__");

  std::vector<NamedArray> tensors;
  for (const auto& [name, tensor] : header.items()) {
    const std::optional<Scalar> scalar = tensor_scalar(tensor);
    tensors.push_back({name, tensor.at("shape").size(), scalar && is_integer(*scalar)});
  }
  const std::string& name = tensors[choose_array(tensors, source, "tensor")].name;
  return concerning(text("tensor '", name, '\''), [&] {
    const Layout layout = tensor_layout(header.at(name), data_start, bytes.size());
    check(layout.rows, layout.columns);
    return Matrix{file, layout};
  });
} catch (const nlohmann::json::exception& error) {
  fail("the safetensors header is malformed: ", error.what());
}

}  // namespace gpuann::cli
