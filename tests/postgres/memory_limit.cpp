// The search process's reading of control groups, which a test with a server could not vary.
#include "plugins/postgres/searcher/memory_limit.hpp"

#include <doctest/doctest.h>

#include <map>

namespace {

uint64_t limit_among(std::map<std::string, std::string> files) {
  return searcher::memory_limit([&](const std::string& path) { return files[path]; });
}

TEST_CASE("a container's memory limit is found at the top of its groups") {
  CHECK(limit_among({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/memory.max", "4096\n"}}) ==
        4096);
  CHECK(limit_among({{"/proc/self/cgroup", "5:cpu,cpuacct:/box/7\n4:memory:/box/7\n0::/\n"},
                     {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "8589934592\n"}}) ==
        8589934592);
}

TEST_CASE("a service's memory limit is the least on the way to its group") {
  CHECK(limit_among({{"/proc/self/cgroup", "0::/a.slice/b.slice/c:d.service\n"},
                     {"/sys/fs/cgroup/a.slice/memory.max", "3000\n"},
                     {"/sys/fs/cgroup/a.slice/b.slice/memory.max", "max\n"},
                     {"/sys/fs/cgroup/a.slice/b.slice/c:d.service/memory.max", "5000\n"},
                     {"/sys/fs/cgroup/a.slice/other.slice/memory.max", "1000\n"}}) == 3000);
}

TEST_CASE("there may be no memory limit") {
  CHECK(limit_among({}) == searcher::kNoMemoryLimit);
  CHECK(limit_among({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/memory.max", "max\n"}}) ==
        searcher::kNoMemoryLimit);
}

}  // namespace
