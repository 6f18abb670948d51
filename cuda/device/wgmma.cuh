// Hopper's asynchronous matrix product, issued by a warpgroup: four warps in a row, the first a
// multiple of four. Only for sm_90a.
#pragma once

#include <concepts>
#include <cstdint>

namespace gpuann::cuda::wgmma {

// Keeps the compiler from moving work on registers past the point where a product takes or gives
// them.
template <int N>
__device__ __forceinline__ void pin(float (&values)[N]) {
#pragma unroll
  for (float& value : values) asm volatile("" : "+f"(value));
}

template <std::integral T, int N>
__device__ __forceinline__ void pin(T (&values)[N]) {
#pragma unroll
  for (T& value : values) asm volatile("" : "+r"(value));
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

#define GPUANN_C8(r, i) \
  r(c[i]), r(c[i + 1]), r(c[i + 2]), r(c[i + 3]), r(c[i + 4]), r(c[i + 5]), r(c[i + 6]), r(c[i + 7])
#define GPUANN_C16(r, i) GPUANN_C8(r, i), GPUANN_C8(r, i + 8)
#define GPUANN_C32(r, i) GPUANN_C16(r, i), GPUANN_C16(r, i + 16)
#define GPUANN_OUT8(r) GPUANN_C8(r, 0)
#define GPUANN_OUT16(r) GPUANN_C16(r, 0)
#define GPUANN_OUT24(r) GPUANN_C16(r, 0), GPUANN_C8(r, 16)
#define GPUANN_OUT32(r) GPUANN_C32(r, 0)
#define GPUANN_OUT48(r) GPUANN_C32(r, 0), GPUANN_C16(r, 32)
#define GPUANN_OUT64(r) GPUANN_C32(r, 0), GPUANN_C32(r, 32)
#define GPUANN_R8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define GPUANN_R16 GPUANN_R8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define GPUANN_R24 GPUANN_R16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define GPUANN_R32 GPUANN_R24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define GPUANN_R48 GPUANN_R32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define GPUANN_R64 GPUANN_R48 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GPUANN_WGMMA(types, accumulators, operands, ...)                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" types " {" accumulators "}, " operands \
:__VA_ARGS__                                                                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define GPUANN_WIDTH(n, half, operands)                                                        \
  if constexpr (N == n && std::integral<T>) {                                                  \
    GPUANN_WGMMA(#n "k32.s32.s8.s8", GPUANN_R##half, operands ", 1;", GPUANN_OUT##half("+r")); \
  } else if constexpr (N == n) {                                                               \
    GPUANN_WGMMA(#n "k16.f32.f16.f16", GPUANN_R##half, operands ", 1, 1, 1, 0;",               \
                 GPUANN_OUT##half("+f"));                                                      \
  }

// c (64 x N floats) += a (64 x 16 halves, in registers) b (16 x N halves, described); or with
// integers for c, 32 signed bytes in place of 16 halves.
template <int N, class T>
__device__ __forceinline__ void multiply(T (&c)[N / 2], const uint32_t* a, uint64_t b) {
  static_assert(N % (N <= 64 ? 16 : 32) == 0 && N <= 128);
  GPUANN_WIDTH(16, 8, "{%8,%9,%10,%11}, %12")
  GPUANN_WIDTH(32, 16, "{%16,%17,%18,%19}, %20")
  GPUANN_WIDTH(48, 24, "{%24,%25,%26,%27}, %28")
  GPUANN_WIDTH(64, 32, "{%32,%33,%34,%35}, %36")
  GPUANN_WIDTH(96, 48, "{%48,%49,%50,%51}, %52")
  GPUANN_WIDTH(128, 64, "{%64,%65,%66,%67}, %68")
}

// Describes an operand made of lines of 128 bytes, in which the 16-byte unit u of line r lies at
// u ^ (r % 8). Its first line is aligned to 1,024 bytes. Adding 2 moves it on by 16 halves.
__device__ __forceinline__ uint64_t describe_swizzled(uint32_t address) {
  return uint64_t{1} << 62 | uint64_t{1024 >> 4} << 32 | 1 << 16 | (address & 0x3ffff) >> 4;
}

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
      : GPUANN_OUT64("+f"), GPUANN_C32("+f", 64), GPUANN_C32("+f", 96)
      : "l"(a), "l"(b), "r"(static_cast<int>(add)));
}

}  // namespace gpuann::cuda::wgmma
