// Hopper's asynchronous matrix product, issued by a warpgroup: four warps in a row, the first a
// multiple of four. Only for sm_90a.
#pragma once

#include <cstdint>

namespace gpuann::cuda::wgmma {

// Keeps the compiler from moving work on registers past the point where a product takes or gives
// them.
template <int N>
__device__ __forceinline__ void pin(float (&values)[N]) {
#pragma unroll
  for (float& value : values) asm volatile("" : "+f"(value));
}

template <int N>
__device__ __forceinline__ void pin(uint32_t (&values)[N]) {
#pragma unroll
  for (uint32_t& value : values) asm volatile("" : "+r"(value));
}

__device__ __forceinline__ void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ __forceinline__ void commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most PENDING committed groups are unfinished.
template <int PENDING = 0>
__device__ __forceinline__ void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Describes an operand made of 8 x 8 core matrices of 128 bytes, which lie next to each other along
// the depth and `stride` bytes apart along the other side.
__device__ __forceinline__ uint64_t describe(uint32_t address, uint32_t stride) {
  return uint64_t{stride >> 4} << 32 | ((128 >> 4) << 16) + (address >> 4);
}

// The operand that starts `bytes` further on.
__device__ __forceinline__ uint64_t advance(uint64_t operand, uint32_t bytes) {
  return operand + bytes / 16;
}

#define GPUANN_C8(i)                                                                          \
  "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3]), "+f"(c[i + 4]), "+f"(c[i + 5]), \
      "+f"(c[i + 6]), "+f"(c[i + 7])
#define GPUANN_R8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define GPUANN_R16 GPUANN_R8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define GPUANN_R24 GPUANN_R16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define GPUANN_R32 GPUANN_R24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define GPUANN_R48 GPUANN_R32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define GPUANN_R64 GPUANN_R48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GPUANN_WGMMA(n, accumulators, operands, ...)                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" accumulators \
               "}, " operands ", 1, 1, 1, 0;"                                          \
               : __VA_ARGS__                                                           \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))

// c (64 x N floats) += a (64 x 16 halves, in registers) b (16 x N halves, described).
template <int N>
__device__ __forceinline__ void multiply(float (&c)[N / 2], const uint32_t* a, uint64_t b) {
  if constexpr (N == 16) {
    GPUANN_WGMMA(16, GPUANN_R8, "{%8,%9,%10,%11}, %12", GPUANN_C8(0));
  } else if constexpr (N == 32) {
    GPUANN_WGMMA(32, GPUANN_R16, "{%16,%17,%18,%19}, %20", GPUANN_C8(0), GPUANN_C8(8));
  } else if constexpr (N == 48) {
    GPUANN_WGMMA(48, GPUANN_R24, "{%24,%25,%26,%27}, %28", GPUANN_C8(0), GPUANN_C8(8),
                 GPUANN_C8(16));
  } else if constexpr (N == 64) {
    GPUANN_WGMMA(64, GPUANN_R32, "{%32,%33,%34,%35}, %36", GPUANN_C8(0), GPUANN_C8(8),
                 GPUANN_C8(16), GPUANN_C8(24));
  } else if constexpr (N == 96) {
    GPUANN_WGMMA(96, GPUANN_R48, "{%48,%49,%50,%51}, %52", GPUANN_C8(0), GPUANN_C8(8),
                 GPUANN_C8(16), GPUANN_C8(24), GPUANN_C8(32), GPUANN_C8(40));
  } else {
    static_assert(N == 128);
    GPUANN_WGMMA(128, GPUANN_R64, "{%64,%65,%66,%67}, %68", GPUANN_C8(0), GPUANN_C8(8),
                 GPUANN_C8(16), GPUANN_C8(24), GPUANN_C8(32), GPUANN_C8(40), GPUANN_C8(48),
                 GPUANN_C8(56));
  }
}

// Describes an operand made of lines of 128 bytes, in which the 16-byte unit u of line r lies at
// u ^ (r % 8). Its first line is aligned to 1,024 bytes. Adding 2 moves it on by 16 halves.
__device__ __forceinline__ uint64_t describe_swizzled(uint32_t address) {
  return uint64_t{1} << 62 | uint64_t{1024 >> 4} << 32 | 1 << 16 | (address & 0x3ffff) >> 4;
}

#define GPUANN_C32(i) GPUANN_C8(i), GPUANN_C8(i + 8), GPUANN_C8(i + 16), GPUANN_C8(i + 24)
#define GPUANN_R128                                                                            \
  GPUANN_R64                                                                                   \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82,%83,%84,%85"   \
  ",%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%"   \
  "106"                                                                                        \
  ",%107,%108,%109,%110,%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124" \
  ",%125,%126,%127"

// c (64 x 256 floats) = a (64 x 16 halves) b (16 x 256 halves), plus c if `add`; both described.
__device__ __forceinline__ void multiply_described(float (&c)[128], uint64_t a, uint64_t b,
                                                   bool add) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %130, 0;"
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {" GPUANN_R128
      "}, %128, %129, p, 1, 1, 0, 0; }"
      : GPUANN_C32(0), GPUANN_C32(32), GPUANN_C32(64), GPUANN_C32(96)
      : "l"(a), "l"(b), "r"(static_cast<int>(add)));
}

}  // namespace gpuann::cuda::wgmma
