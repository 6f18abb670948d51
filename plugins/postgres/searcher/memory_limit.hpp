// The memory that a container, or a service manager, allows this process.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string>

namespace searcher {

constexpr uint64_t kNoMemoryLimit = UINT64_MAX;

// The least of the limits of `group` and of the groups above it. A container may see its own group
// at the top, and nothing at the path that it is told.
template <class ReadFile>
uint64_t least_limit(const ReadFile& read_file, const char* top, std::string group,
                     const char* name) {
  uint64_t least = kNoMemoryLimit;
  for (;;) {
    uint64_t limit = 0;
    if (std::istringstream(read_file(top + group + name)) >> limit) least = std::min(least, limit);
    const size_t last_slash = group.rfind('/');
    if (last_slash == std::string::npos) return least;
    group.resize(last_slash);
  }
}

// Under control groups of version 1 or 2. `read_file` gives a path's text, or none if it is absent.
template <class ReadFile>
uint64_t memory_limit(const ReadFile& read_file) {
  uint64_t limit = kNoMemoryLimit;
  std::istringstream lines(read_file("/proc/self/cgroup"));
  std::string number;
  std::string controllers;
  std::string group;
  while (getline(getline(getline(lines, number, ':'), controllers, ':'), group)) {
    if (controllers == "memory") {
      return least_limit(read_file, "/sys/fs/cgroup/memory", group, "/memory.limit_in_bytes");
    }
    if (controllers.empty()) limit = least_limit(read_file, "/sys/fs/cgroup", group, "/memory.max");
  }
  return limit;
}

}  // namespace searcher
