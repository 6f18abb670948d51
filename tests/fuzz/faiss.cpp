// Fuzzes the reader of Faiss files. The input is a whole file.
#include <cstddef>
#include <cstdint>

#include "tests/fuzz/loading.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) gpuann::fuzz::load_and_use({data, size});
  return 0;
}
