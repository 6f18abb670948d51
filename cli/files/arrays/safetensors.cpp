// safetensors: a uint64, a header of that many bytes, and the tensors. The header is JSON:
// {"name": {"dtype": "F32", "shape": [100, 8], "data_offsets": [0, 3200]}, "__metadata__": ...}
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

Layout tensor_layout(const nlohmann::json& tensor, size_t data_start, size_t file_bytes) {
  const std::optional<Scalar> scalar = tensor_scalar(tensor);
  if (!scalar) {
    fail("its dtype is ", excerpt(tensor.at("dtype").get<std::string>()),
         "; it must be F16, BF16, F32, F64 or an integer");
  }
  const auto [start, end] = tensor.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (start > end || end > file_bytes - data_start) fail("the file is cut short");
  const Layout layout = shaped({.scalar = *scalar, .offset = data_start + start},
                               tensor.at("shape").get<std::vector<uint64_t>>());
  check_size(layout, end - start);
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
