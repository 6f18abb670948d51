// A caller's buffer, in any kind of memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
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

// A matrix as the library takes it. Floats on the host are not copied, since some are huge.
class Input {
 public:
  Input(const Matrix& matrix, Memory memory) : data_(matrix.values.data()) {
    if (matrix.type == GPUANN_TYPE_F32 && memory == Memory::host) return;
    if (matrix.type == GPUANN_TYPE_F32) {
      copy_.emplace(memory, matrix.values);
    } else {
      copy_.emplace(memory, matrix.values.size(), element_bytes(matrix.type),
                    matrix.encoded().data());
    }
    data_ = copy_->data();
  }

  const void* data() const { return data_; }

 private:
  std::optional<Buffer> copy_;
  const void* data_;
};

}  // namespace gpuann::test
