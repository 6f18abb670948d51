// The little of the CUDA driver that the tests use, on device 0. It is opened at run time, so that
// they build without CUDA. Each call leaves the thread's current context as it was, and throws
// if the driver fails.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuann::test::driver {

void* allocate(size_t bytes);
void* allocate_managed(size_t bytes);
void* allocate_pinned(size_t bytes);
void release(void* memory) noexcept;
void release_pinned(void* memory) noexcept;

// Between any two buffers. It is complete on return.
void copy(void* to, const void* from, size_t bytes);

// A stream that is not ordered with the legacy default stream.
void* create_stream();
void destroy_stream(void* stream) noexcept;

// Queues a pause, then a copy, and returns at once. A null stream is the legacy default one.
void copy_after_pause(void* stream, void* to, const void* from, size_t bytes);

// Records a stream's work in CUDA's strictest mode. The second gives false if that was spoiled.
void begin_capture(void* stream);
bool end_capture(void* stream);

// Runs a kernel that traps, after which CUDA fails every call of this process.
void run_faulting_kernel();

void* current_context();

// Makes a context that is not the primary one, and makes it current.
void* create_context();
void destroy_context(void* context) noexcept;

}  // namespace gpuann::test::driver
