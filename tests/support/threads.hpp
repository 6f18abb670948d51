#pragma once

#include <cstdint>
#include <functional>

namespace gpuann::test {

// Runs body(0) to body(count - 1), each on a thread of its own, and throws the first exception.
void on_threads(int64_t count, const std::function<void(int64_t)>& body);

// The same, on no more threads than there are processors.
void in_parallel(int64_t count, const std::function<void(int64_t)>& body);

}  // namespace gpuann::test
