#include "tests/faults/injection.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>

#include "tests/support/handles.hpp"

namespace gpuann::test {
namespace {

std::atomic<const char*> hidden_word = nullptr;
std::atomic<bool> sought = false;
std::atomic<bool> code_hidden = false;

void* allocate(size_t bytes, std::align_val_t alignment) {
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  void* block = nullptr;
  if (!host_allocations.grants() || posix_memalign(&block, boundary, bytes) != 0) {
    throw std::bad_alloc();
  }
  host_allocations.note_taken();
  return block;
}

void* allocate_or_null(size_t bytes) noexcept {
  try {
    return allocate(bytes, {});
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void release(void* block) noexcept {
  if (block != nullptr) host_allocations.note_freed();
  std::free(block);
}

const char* unless_hidden(const char* name) {
  const char* const word = hidden_word;
  if (name == nullptr || word == nullptr || std::strstr(name, word) == nullptr) return name;
  sought = true;
  return "/dev/null/hidden.so";
}

}  // namespace

constinit Allocations host_allocations;
constinit Allocations gpu_allocations;

void Allocations::refuse_after(int64_t allowed, bool for_good) {
  for_good_ = for_good;
  allowed_ = allowed;
}

bool Allocations::relent() { return allowed_.exchange(INT64_MAX) < 0; }

bool Allocations::grants() {
  if (!LibraryCall::any_running()) return true;
  ++requests_;
  const int64_t allowed = allowed_--;
  return allowed > 0 || (allowed < 0 && !for_good_);
}

void hide_library(const char* word) { hidden_word = word; }
bool hidden_library_was_sought() { return sought; }

void hide_gpu_code() { code_hidden = true; }
bool gpu_code_is_hidden() { return code_hidden; }

}  // namespace gpuann::test

extern "C" void* __real_dlopen(const char* name, int flags);
extern "C" void* __wrap_dlopen(const char* name, int flags) {
  return __real_dlopen(gpuann::test::unless_hidden(name), flags);
}

// The standard library's own forms would call the first few of these, but a sanitizer's would not.
using gpuann::test::allocate, gpuann::test::allocate_or_null, gpuann::test::release;
using std::align_val_t, std::nothrow_t;

void* operator new(size_t bytes) { return allocate(bytes, {}); }
void* operator new(size_t bytes, align_val_t alignment) { return allocate(bytes, alignment); }
void* operator new(size_t bytes, const nothrow_t&) noexcept { return allocate_or_null(bytes); }
void* operator new[](size_t bytes) { return allocate(bytes, {}); }
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, size_t) noexcept { release(block); }
void operator delete(void* block, align_val_t) noexcept { release(block); }
void operator delete(void* block, size_t, align_val_t) noexcept { release(block); }
void operator delete[](void* block) noexcept { release(block); }
void operator delete[](void* block, size_t) noexcept { release(block); }
