// The code of a row that lies in two lists, as it is outside a Store; see Model::code_bytes().
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gpuann {

struct SpilledCode {
  static SpilledCode split(const uint8_t* code, size_t copy_bytes) {
    SpilledCode parts{code, 0, code + copy_bytes + sizeof second_list};
    std::memcpy(&parts.second_list, code + copy_bytes, sizeof second_list);
    return parts;
  }

  void join(size_t copy_bytes, uint8_t* code) const {
    std::copy_n(first, copy_bytes, code);
    std::memcpy(code + copy_bytes, &second_list, sizeof second_list);
    std::copy_n(second, copy_bytes, code + copy_bytes + sizeof second_list);
  }

  const uint8_t* first;
  uint32_t second_list;
  const uint8_t* second;
};

}  // namespace gpuann
