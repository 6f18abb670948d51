// Integer arithmetic for sizes. It is constexpr, so kernels can use it too.
#pragma once

namespace gpuann {

template <class A, class B>
constexpr auto ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

template <class A, class B>
constexpr auto round_up(A a, B b) {
  return ceil_div(a, b) * b;
}

}  // namespace gpuann
