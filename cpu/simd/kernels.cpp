#include "cpu/simd/kernels.hpp"

// A build can leave AVX-512 unused, to measure what processors without it run.
#ifndef GPUANN_USE_AVX512
#define GPUANN_USE_AVX512 true
#endif

namespace gpuann::cpu {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> supported = {&kPortableKernels};
#ifdef __x86_64__
  // These also ask whether the system saves the wider registers. No processor has AVX2 without
  // F16C, which not every compiler can ask for.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return supported;
  supported.push_back(&kAvx2Kernels);
  if (!GPUANN_USE_AVX512 || !__builtin_cpu_supports("avx512f")) return supported;
  supported.push_back(&kAvx512Kernels);
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vnni"))
    return supported;
  supported.push_back(&kVnniKernels);
  if (!__builtin_cpu_supports("avx512vbmi")) return supported;
  supported.push_back(&kVbmiKernels);
#endif
  return supported;
}

}  // namespace gpuann::cpu
