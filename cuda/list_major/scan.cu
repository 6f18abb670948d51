#include "cuda/list_major/scan.hpp"

#include <algorithm>
#include <array>
#include <type_traits>

#include "cuda/list_major/item_scanner.cuh"
#include "cuda/list_major/keepers.cuh"
#include "cuda/runtime/launch.cuh"

namespace gpuann::cuda {
namespace {

constexpr int kThreads = 32 * ScanShape::kWarps;

template <bool RESIDENT, Pass PASS, class Scanner>
__device__ __forceinline__ void scan_item(const ScanJob& job, const Team& team, const Item& item,
                                          int columns, Scanner& scanner) {
  if constexpr (RESIDENT && PASS == Pass::gather) {
    scanner.run_resident(HitGatherer(job, team, item), columns);
  } else {
    with_width<widest(PASS)>(columns, [&](auto width) {
      constexpr int N = decltype(width)::value;
      using Keeper = std::conditional_t<PASS == Pass::sample, MinimaKeeper<N>, HitGatherer>;
      scanner.template run_by_chunks<N>(Keeper(job, team, item));
    });
  }
}

// STEPS is 0 unless the rows are resident.
template <int WIDTH, bool SHARED_TABLE, int STEPS, Pass PASS>
__global__ void __launch_bounds__(kThreads, 1) scan_items(const __grid_constant__ ScanJob job) {
  constexpr int kPass = static_cast<int>(PASS);
  __shared__ uint32_t item_count;
  const Team team(job.shape, uniform(warp_id()));
  const bool leader = team.warp() == 0 && lane_id() == 0;
  const auto item_at = [&](uint32_t ticket) {
    return ticket < item_count ? job.work.items[kPass][ticket] : Item{};
  };

  if (warp_id() == 0) {
    const uint32_t total =
        warp_sum(lane_id() < Items::kClasses ? job.work.counters->classes[kPass][lane_id()] : 0U);
    if (lane_id() == 0) item_count = total;
  }
  if constexpr (SHARED_TABLE) {
    const auto* entries = reinterpret_cast<const uint4*>(job.table.entries);
#pragma unroll 8
    for (uint32_t first = 0; first < job.shape.table_bytes / sizeof(uint4); first += kThreads) {
      dynamic_shared<uint4>()[first + threadIdx.x] = __ldg(entries + first + threadIdx.x);
    }
  }
  __syncthreads();
  if (leader) team.items()[0] = item_at(team.number() * gridDim.x + blockIdx.x);

  for (int slot = 0;; slot ^= 1) {
    team.barrier();  // the item is there, and every warp is done with the last one's queries
    const Item& item = team.items()[slot];
    const int columns = uniform(columns_for(item.queries, STEPS != 0));
    if (columns == 0) return;
    const uint32_t ticket = leader ? atomicAdd(&job.work.counters->tickets[kPass], 1U) : 0;
    ItemScanner<WIDTH, SHARED_TABLE, STEPS> scanner(job, team, item);
    const Item next = leader ? item_at(job.shape.teams() * gridDim.x + ticket) : Item{};
    stage_queries<PASS>(job, team, item, columns);
    if (leader) team.items()[slot ^ 1] = next;
    __syncwarp();
    team.barrier();
    scan_item<STEPS != 0, PASS>(job, team, item, columns, scanner);
  }
}

template <int WIDTH, Pass PASS>
auto general_kernel(const ScanShape& shape) {
  return shape.table_bytes != 0 ? scan_items<WIDTH, true, 0, PASS>
                                : scan_items<WIDTH, false, 0, PASS>;
}

template <Pass PASS>
auto kernel_for(const DecodeView& table, const ScanShape& shape) {
  if (is_resident(table, shape)) {
    const std::array kernels{scan_items<2, true, 1, PASS>, scan_items<2, true, 2, PASS>,
                             scan_items<2, true, 3, PASS>, scan_items<2, true, 4, PASS>};
    return kernels.at(table.steps - 1);
  }
  if (table.narrow()) return general_kernel<2, PASS>(shape);
  return table.column_width == 4 ? general_kernel<4, PASS>(shape) : general_kernel<8, PASS>(shape);
}

}  // namespace

std::optional<ScanShape> ScanShape::fit(const DecodeView& table, size_t shared_bytes,
                                        double queries, Pass pass) {
  constexpr size_t kStaticBytes = 128;
  // The table is worth its room as long as a decoded page still meets a fair number of queries.
  for (const size_t table_bytes : {table.entry_bytes(), size_t{0}}) {
    ScanShape shape{.depth = table.depth, .table_bytes = table_bytes, .pass = pass};
    const bool resident = is_resident(table, shape);
    const int most = resident && pass == Pass::gather ? 4 * kResidentColumns : widest(pass);
    const int wanted =
        columns_for(static_cast<int>(std::clamp<double>(queries, 1, most)), resident);
    const int fewest = table_bytes != 0 ? std::min(wanted, 64) : 16;
    for (shape.queries = wanted; shape.queries >= fewest; shape.queries = narrower(shape.queries)) {
      for (shape.warpgroups = 1; shape.warpgroups <= kWarps / 4; shape.warpgroups *= 2) {
        // Each thread of a team stages one query at the most.
        if (shape.queries <= 32 * shape.team_warps() &&
            shape.shared_bytes() + kStaticBytes <= shared_bytes)
          return shape;
      }
    }
  }
  return std::nullopt;
}

void launch_scan(const Workspace& workspace, const ScanJob& job) {
  const auto kernel = job.shape.pass == Pass::sample
                          ? kernel_for<Pass::sample>(job.table, job.shape)
                          : kernel_for<Pass::gather>(job.table, job.shape);
  const auto blocks = static_cast<unsigned>(workspace.gpu().multiprocessors());
  launch(kernel, {blocks, kThreads, job.shape.shared_bytes()}, workspace, job);
}

}  // namespace gpuann::cuda
