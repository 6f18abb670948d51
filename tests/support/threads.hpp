#pragma once

#include <cstdint>
#include <functional>

#include "tests/support/verdict.hpp"

namespace gpuann::test {

// Runs body(0) to body(count - 1), each on a thread of its own, and throws the first exception.
void on_threads(int64_t count, const std::function<void(int64_t)>& body);

// The same, on no more threads than there are processors.
void in_parallel(int64_t count, const std::function<void(int64_t)>& body);

// Runs write(0) to write(steps - 1) while each of `readers` threads repeats read(its number). Each
// step waits for a read to end, so that the two overlap on any machine.
Verdict beside_readers(int64_t steps, const std::function<void(int64_t)>& write, int64_t readers,
                       const std::function<Verdict(int64_t)>& read);

}  // namespace gpuann::test
