#include "plugins/sqlite/storage/code_origin.hpp"

#include <algorithm>

namespace gpuann::sqlite {

uint32_t tag_of(const gpuann_index_info& model) {
  return static_cast<uint32_t>(model.model_fingerprint % INT32_MAX) + 1;
}

CodeOrigin::CodeOrigin(const Index& index) : index_(index), model_(index) {}

bool CodeOrigin::is_native(VectorStorage& storage, const StoredRow& row) {
  if (!row.has_code()) return false;
  const bool is_trained = model_.info.code_bytes != 0;
  if (is_trained && row.tag() != 0 && row.tag() != tag_of(model_.info)) return false;
  row.check_code(model_.info.code_bytes, model_.options.lists);
  if (row.tag() != 0) return true;
  if (!trusts_untagged_) trusts_untagged_ = are_untagged_codes_native(storage);
  return *trusts_untagged_;
}

// Encodes a few of their vectors again. Devices may round a near tie differently, so the model need
// not repeat every code; but another model repeats next to none.
bool CodeOrigin::are_untagged_codes_native(VectorStorage& storage) const {
  constexpr int64_t kSampleRows = 32;
  constexpr int64_t kRowsPerRepeat = 4;
  const size_t code_bytes = model_.info.code_bytes;
  std::vector<float> vectors;
  std::vector<uint32_t> stored_lists;
  std::vector<uint8_t> stored_codes;
  storage.visit_untagged_rows(kSampleRows, [&](const StoredRow& row) {
    row.check_code(code_bytes, model_.options.lists);
    row.append_vector(vectors);
    stored_lists.push_back(row.list());
    row.append_code(stored_codes);
  });

  std::vector<uint32_t> lists(stored_lists.size());
  std::vector<uint8_t> codes(stored_codes.size());
  call(&gpuann_api::index_encode, index_.get(), vectors.data(), GPUANN_TYPE_F32, std::ssize(lists),
       lists.data(), codes.data(), nullptr, nullptr);
  int64_t repeats = 0;
  for (size_t row = 0; row < lists.size(); ++row) {
    const auto code = [&](std::span<const uint8_t> all) {
      return all.subspan(row * code_bytes, code_bytes);
    };
    if (lists[row] == stored_lists[row] && std::ranges::equal(code(codes), code(stored_codes))) {
      ++repeats;
    }
  }
  return repeats * kRowsPerRepeat >= std::ssize(lists);
}

}  // namespace gpuann::sqlite
