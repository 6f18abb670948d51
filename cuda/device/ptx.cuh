// Instructions that CUDA C++ has no words for, on Ampere and later.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

namespace gpuann::cuda {

template <class T = std::byte>
__device__ __forceinline__ T* dynamic_shared() {
  extern __shared__ __align__(128) std::byte dynamic_bytes[];
  return reinterpret_cast<T*>(dynamic_bytes);
}

// The address by which matrix instructions know a place in shared memory.
__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

template <class T>
__device__ __forceinline__ T* from_shared_address(uint32_t address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// A barrier for `threads` threads of the block. `number` is 1 to 15: __syncthreads() uses 0.
__device__ __forceinline__ void named_barrier(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// By one thread, of whole cache lines.
__device__ __forceinline__ void prefetch_to_l2(const void* start, uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes));
#else
  for (uint32_t offset = 0; offset < bytes; offset += 128) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const std::byte*>(start) + offset));
  }
#endif
}

// Two halves in one register. Values out of range become the largest finite half.
__device__ __forceinline__ uint32_t pack_halves(float low, float high) {
  uint32_t packed;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
  return packed;
}

// Four signed bytes in one register, rounded to the nearest that there is.
__device__ __forceinline__ uint32_t pack_bytes(float first, float second, float third,
                                               float fourth) {
  uint32_t packed;
  asm("{ .reg .b32 high; cvt.pack.sat.s8.s32.b32 high, %4, %3, 0;"
      "cvt.pack.sat.s8.s32.b32 %0, %2, %1, high; }"
      : "=r"(packed)
      : "r"(__float2int_rn(first)), "r"(__float2int_rn(second)), "r"(__float2int_rn(third)),
        "r"(__float2int_rn(fourth)));
  return packed;
}

// Loads four 8 x 8 matrices of halves. Lane i gives the address of row i % 8 of matrix i / 8.
__device__ __forceinline__ void load_matrices(uint32_t (&fragments)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(fragments[0]), "=r"(fragments[1]), "=r"(fragments[2]), "=r"(fragments[3])
               : "r"(address));
}

// c (16 x 8 floats) += a (16 x 16 halves) b (16 x 8 halves), by one warp.
__device__ __forceinline__ void mma(float* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Likewise c (16 x 8 integers) += a (16 x 32 signed bytes) b (32 x 8 signed bytes).
__device__ __forceinline__ void mma(int32_t* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Likewise c (16 x 8 floats) += a (16 x 8 floats) b (8 x 8 floats), of which it takes the top 19
// bits.
__device__ __forceinline__ void mma_tf32(float* c, const uint32_t* a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// A barrier in shared memory that counts arrivals, and on Hopper bytes, in alternating phases.
namespace mbarrier {

__device__ __forceinline__ void init(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Waits for the end of the phase whose number has this parity.
__device__ __forceinline__ void wait(uint32_t barrier, uint32_t parity) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define GPUANN_POLL "try_wait"
#else
#define GPUANN_POLL "test_wait"
#endif
  uint32_t ended = 0;
  while (ended == 0) {
    asm volatile("{ .reg .pred p; mbarrier." GPUANN_POLL
                 ".parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(barrier), "r"(parity)
                 : "memory");
  }
}

__device__ __forceinline__ void arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

// Arrives once this thread's copy_async() calls have landed.
__device__ __forceinline__ void arrive_after_copies(uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

// Arrives, and holds the phase open for `bytes` of copy_bulk(). Hopper only.
__device__ __forceinline__ void arrive_expecting(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

}  // namespace mbarrier

// On Hopper, wgmma and bulk copies see memory through the async proxy. The first of these orders
// ordinary uses of shared memory before them, and the second what earlier kernels stored.
__device__ __forceinline__ void fence_async_shared() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

__device__ __forceinline__ void fence_async_global() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.global;" ::: "memory");
#endif
}

// Starts to copy 16 bytes from global to shared memory.
__device__ __forceinline__ void copy_async(uint32_t to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

// Waits for all that this thread has started.
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
}

// As copy_async(), of 4 or 16 bytes, and only if they are `wanted`. They are zeros unless they
// `exist`. L2 fetches their neighbours too.
template <int BYTES>
__device__ __forceinline__ void copy_async_if(bool wanted, uint32_t to, const void* from,
                                              bool exist = true) {
#define GPUANN_COPY(CACHE)                                                          \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; @p cp.async." CACHE           \
               ".shared.global.L2::256B [%0], [%1], %2, %3; }" ::"r"(to),           \
               "l"(from), "n"(BYTES), "r"(exist ? BYTES : 0), "r"(uint32_t{wanted}) \
               : "memory")
  if constexpr (BYTES == 16) {
    GPUANN_COPY("cg");
  } else {
    GPUANN_COPY("ca");
  }
#undef GPUANN_COPY
}

// The first ends a batch of this thread's copies, and the second waits for all but the last few.
__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int PENDING>
__device__ __forceinline__ void wait_for_commits() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Starts to copy a multiple of 16 bytes, which `barrier` counts as they land. Hopper only.
__device__ __forceinline__ void copy_bulk(uint32_t to, const void* from, uint32_t bytes,
                                          uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(barrier)
      : "memory");
}

}  // namespace gpuann::cuda
