#include "cuda/search/graph_hits.hpp"

#include <utility>

#include "cuda/device/warp.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/workspace.hpp"

namespace gpuann::cuda {
namespace {

// A warp for each row.
__global__ void drop_own_hits(const Results found, const Piece rows, const Results to) {
  const int64_t row = warp_item();
  if (row >= rows.count) return;
  const int64_t* const ids = found.ids + row * found.k;
  auto own = static_cast<uint32_t>(to.k);
  for (uint32_t i = lane_id(); i < to.k; i += 32) {
    if (ids[i] == rows.start + row) own = i;
  }
  own = warp_min(own);
  for (uint32_t i = lane_id(); i < to.k; i += 32) {
    const uint32_t from = i < own ? i : i + 1;
    to.ids[row * to.k + i] = ids[from];
    to.distances[row * to.k + i] = found.distances[row * found.k + from];
  }
}

class GpuGraphHits final : public GraphHits {
 public:
  GpuGraphHits(Gpu& gpu, int64_t most_rows, int64_t k)
      : gpu_(gpu),
        k_(k),
        ids_(gpu.heap(), most_rows * (k + 1) * sizeof(int64_t)),
        distances_(gpu.heap(), most_rows * (k + 1) * sizeof(float)) {}

  Results room() override { return {k_ + 1, ids_.data<int64_t>(), distances_.data<float>()}; }

  void deliver(Piece rows, const Results& to, Call& call) override {
    Workspace workspace(gpu_, call);
    const Location of_ids = workspace.locate(to.ids);
    const Location of_distances = workspace.locate(to.distances);
    const auto divided = workspace.divide_in_pieces(rows.count, [&](Arena& arena, int64_t most) {
      return std::pair{Staged<int64_t>(arena, of_ids, most * k_),
                       Staged<float>(arena, of_distances, most * k_)};
    });
    const Staged<int64_t>& ids = divided.second.first;
    const Staged<float>& distances = divided.second.second;
    for_each_piece(rows.count, divided.first, [&](Piece piece) {
      const Results part = to.from(piece.start);
      workspace.begin(Stage::transfer);
      launch(drop_own_hits, warp_each(piece.count), workspace, room().from(piece.start),
             Piece{rows.start + piece.start, piece.count},
             Results{k_, ids.target(part.ids), distances.target(part.distances)});
      workspace.wait();
      ids.deliver(workspace, part.ids, piece.count * k_);
      distances.deliver(workspace, part.distances, piece.count * k_);
      workspace.finish();
    });
  }

 private:
  Gpu& gpu_;
  int64_t k_;
  Allocation ids_;
  Allocation distances_;
};

}  // namespace

std::unique_ptr<GraphHits> make_graph_hits(Gpu& gpu, int64_t most_rows, int64_t k) {
  return std::make_unique<GpuGraphHits>(gpu, most_rows, k);
}

}  // namespace gpuann::cuda
