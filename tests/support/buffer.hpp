// A caller's buffer, in any kind of memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/support/data.hpp"

namespace gpuann::test {

enum class Memory : uint8_t {
  host,
  gpu,
  gpu_unaligned,  // aligned to its element type, and no more
  pinned,
  managed,
};

const char* name_of(Memory memory);

// It starts full of junk, and has more on both sides.
class Buffer {
 public:
  Buffer(Memory memory, size_t count, size_t element_size, const void* contents = nullptr);

  template <class T>
  Buffer(Memory memory, const std::vector<T>& contents)
      : Buffer(memory, contents.size(), sizeof(T), contents.data()) {}

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  template <class T = void>
  T* data() const {
    return static_cast<T*>(static_cast<void*>(block_ + margin_));
  }

  // Throws if the junk on either side has changed.
  template <class T>
  std::vector<T> read() const {
    std::vector<T> contents(bytes_ / sizeof(T));
    read_into(contents.data());
    return contents;
  }

 private:
  size_t block_bytes() const { return bytes_ + 2 * margin_; }
  void read_into(void* contents) const;

  Memory memory_;
  size_t bytes_;
  size_t margin_;
  Bytes host_block_;
  uint8_t* block_ = nullptr;
};

}  // namespace gpuann::test
