// A ring of stages in shared memory, each with a slab of queries and a slab of rows, which are
// copied in ahead of the product. Every thread of the block makes every call.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/device/ptx.cuh"
#include "cuda/exact/slab_product.cuh"
#include "cuda/exact/tiles.hpp"
#include "src/base/integers.hpp"

namespace gpuann::cuda::exact {

constexpr int kQuerySlabBytes = kTileQueries * kLineBytes;
constexpr int kRowSlabBytes = kTileRows * kLineBytes;
constexpr int kStageBytes = kQuerySlabBytes + kRowSlabBytes;
constexpr int kMostStages = 4;
constexpr uint32_t kStageAlignment = 1024;  // the swizzle is a function of the address
constexpr int kBarrierBytes = 8;

constexpr size_t ring_bytes(int stages) {
  return kStageAlignment + stages * (kStageBytes + 2 * kBarrierBytes);
}

// `Source` gives the slabs in order, by empty(), queries(), rows() and advance().
//
// On Hopper the first warp alone fills stages, by bulk copies, and no other waits for the block. So
// the two warpgroups drift apart, and one tests its sums while the other has the tensor cores.
template <class Source>
class SlabRing {
 public:
  // Takes ring_bytes(stages) of dynamic shared memory.
  __device__ SlabRing(const Source& source, int stages, int warp)
      : source_(source),
        stages_(stages),
        warp_(warp),
        start_(round_up(shared_address(dynamic_shared()), kStageAlignment)) {
    if (threadIdx.x == 0) init_barriers();
    __syncthreads();
#pragma unroll 1
    for (int stage = kRunningProducts; stage < stages; ++stage) fill();
  }

  // Starts the product of the next two slabs.
  __device__ void multiply(Sums& sums, bool add) {
    mbarrier::wait(landed(current_), parity_);
    multiply_slabs(sums, warp_, address(current_), address(current_) + kQuerySlabBytes, add);
    wait_for_readers();
    fill();
    if (++current_ == stages_) current_ = 0, parity_ ^= 1;
  }

 private:
  __device__ void fill() {
    if (source_.empty()) return;
    copy_slabs(address(filling_), landed(filling_));
    source_.advance();
    if (++filling_ == stages_) filling_ = 0;
  }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __device__ void init_barriers() const {
    for (int stage = 0; stage < stages_; ++stage) {
      mbarrier::init(landed(stage), 1);
      mbarrier::init(started(stage), kProductWarps);
    }
    wgmma::publish_shared();
  }

  // A warp that has started this stage's product has finished the one before.
  __device__ void wait_for_readers() const {
    if (lane_id() == 0) mbarrier::arrive(started(current_));
    if (warp_ == 0) mbarrier::wait(started(current_), parity_);
  }

  __device__ void copy_slabs(uint32_t to, uint32_t barrier) const {
    if (threadIdx.x == 0) {
      mbarrier::arrive_expecting(barrier, kStageBytes);
      copy_bulk(to, source_.queries(), kQuerySlabBytes, barrier);
      copy_bulk(to + kQuerySlabBytes, source_.rows(), kRowSlabBytes, barrier);
    }
    __syncwarp();
  }

  __device__ uint32_t started(int stage) const { return landed(stages_ + stage); }
#else
  __device__ void init_barriers() const {
    for (int stage = 0; stage < stages_; ++stage) mbarrier::init(landed(stage), kProductThreads);
  }

  __device__ void wait_for_readers() const { __syncthreads(); }

  __device__ void copy_slabs(uint32_t to, uint32_t barrier) const {
    copy_together<kQuerySlabBytes>(to, source_.queries());
    copy_together<kRowSlabBytes>(to + kQuerySlabBytes, source_.rows());
    mbarrier::arrive_after_copies(barrier);
  }

  template <int BYTES>
  __device__ static void copy_together(uint32_t to, const std::byte* from) {
    const int mine = threadIdx.x * kUnitBytes;
#pragma unroll
    for (int at = 0; at < BYTES; at += kProductThreads * kUnitBytes) {
      copy_async(to + mine + at, from + mine + at);
    }
  }
#endif

  __device__ uint32_t address(int stage) const { return start_ + stage * kStageBytes; }
  __device__ uint32_t landed(int stage) const { return address(stages_) + stage * kBarrierBytes; }

  Source source_;
  int stages_;
  int warp_;
  uint32_t start_;
  int filling_ = 0;
  int current_ = 0;
  uint32_t parity_ = 0;
};

}  // namespace gpuann::cuda::exact
