#include "tests/support/buffer.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "tests/support/driver.hpp"

namespace gpuann::test {
namespace {

constexpr size_t kMargin = 256;  // keeps the alignment of a GPU allocation

// As an id or a count it is negative; as a float or a half it is a large negative number.
constexpr uint8_t kJunk = 0xF7;

void* allocate(Memory memory, size_t bytes) {
  if (memory == Memory::pinned) return driver::allocate_pinned(bytes);
  return memory == Memory::managed ? driver::allocate_managed(bytes) : driver::allocate(bytes);
}

}  // namespace

const char* name_of(Memory memory) {
  constexpr std::array kNames = {"host", "gpu", "unaligned gpu", "pinned", "managed"};
  return kNames.at(static_cast<size_t>(memory));
}

Buffer::Buffer(Memory memory, size_t count, size_t element_size, const void* contents)
    : memory_(memory),
      bytes_(count * element_size),
      margin_(kMargin + (memory == Memory::gpu_unaligned ? element_size : 0)) {
  Bytes image(block_bytes(), kJunk);
  if (contents != nullptr) {
    std::copy_n(static_cast<const uint8_t*>(contents), bytes_, &image[margin_]);
  }
  if (memory == Memory::host) {
    host_block_ = std::move(image);
    block_ = host_block_.data();
  } else {
    block_ = static_cast<uint8_t*>(allocate(memory, image.size()));
    driver::copy(block_, image.data(), image.size());
  }
}

Buffer::~Buffer() {
  if (memory_ == Memory::pinned) {
    driver::release_pinned(block_);
  } else if (memory_ != Memory::host) {
    driver::release(block_);
  }
}

void Buffer::read_into(void* contents) const {
  Bytes fetched;
  if (memory_ != Memory::host) {
    fetched.resize(block_bytes());
    driver::copy(fetched.data(), block_, fetched.size());
  }
  const std::span<const uint8_t> image = memory_ == Memory::host ? host_block_ : fetched;
  const auto is_junk = [](uint8_t byte) { return byte == kJunk; };
  for (const auto margin : {image.first(margin_), image.last(margin_)}) {
    if (!std::all_of(margin.begin(), margin.end(), is_junk)) {
      throw std::runtime_error("the library wrote outside a buffer");
    }
  }
  std::copy_n(&image[margin_], bytes_, static_cast<uint8_t*>(contents));
}

}  // namespace gpuann::test
