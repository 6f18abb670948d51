#include "src/table/assembly_line.hpp"

#include <doctest/doctest.h>

#include <array>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "src/base/thread_pool.hpp"

namespace gpuann {
namespace {

using Visitors = std::array<std::vector<int64_t>, 3>;  // [station]: the jobs, as they came

// Calls visit(job, station) at each station.
template <class Visit>
void run_line(int threads, int64_t jobs, Visitors& visitors, const Visit& visit) {
  AssemblyLine line(jobs);
  ThreadPool(threads).parallel_for(threads, [&](int64_t /*thread*/) {
    line.work([&](int64_t job) {
      for (size_t station = 0; station < visitors.size(); ++station) {
        line.station(job, job - 1, [&] {
          visit(job, station);
          visitors.at(station).push_back(job);
        });
      }
    });
  });
  line.rethrow_failure();
}

std::vector<int64_t> jobs_below(int64_t end) {
  std::vector<int64_t> jobs(end);
  std::iota(jobs.begin(), jobs.end(), 0);
  return jobs;
}

}  // namespace

TEST_CASE("each station of an assembly line sees every job in order") {
  for (const int threads : {1, 2, 5}) {
    Visitors visitors;
    run_line(threads, 200, visitors, [](int64_t /*job*/, size_t /*station*/) {});
    for (const std::vector<int64_t>& jobs : visitors) CHECK(jobs == jobs_below(200));
  }
}

TEST_CASE("an assembly line ends with the lowest job that fails however late that is") {
  const auto fail_twice = [](int64_t job, size_t station) {
    if ((job == 7 && station == 2) || (job == 8 && station == 0)) {
      throw std::runtime_error(std::to_string(job));
    }
  };
  for (const int threads : {1, 2, 5}) {
    Visitors visitors;
    CHECK_THROWS_WITH(run_line(threads, 200, visitors, fail_twice), "7");
    CHECK(visitors.front() == jobs_below(8));
    CHECK(visitors.back() == jobs_below(7));
  }
}

}  // namespace gpuann
