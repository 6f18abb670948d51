// For cases about the life of a process. They belong in the suite "fork".
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "tests/support/verdict.hpp"

namespace gpuann::test {

// Whether this process was started for one case. Nothing has then used the library before it.
bool in_own_process();

// Runs the current case again in a new process, with these NAME=value settings added to its
// environment. It must pass, exit cleanly, and write nothing to standard error.
Verdict passes_in_own_process(std::initializer_list<std::string> settings = {});

// The same for one of tests/programs/.
Verdict program_passes(const std::string& name, std::initializer_list<std::string> arguments);

// Runs `body` in a forked child, which must end within a minute.
Verdict passes_in_child(const std::function<Verdict()>& body);

// What malloc has handed out.
int64_t heap_bytes();

// The mask of blocked signals of each thread but the first.
std::vector<uint64_t> other_threads();

}  // namespace gpuann::test

// Runs the rest of the case in a new process, which has these environment settings.
#define IN_OWN_PROCESS(...)                      \
  if (!in_own_process()) {                       \
    CHECK(passes_in_own_process({__VA_ARGS__})); \
    return;                                      \
  }
