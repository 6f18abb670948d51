#include "cpu/fast/transform.hpp"

#include <algorithm>
#include <vector>

#include "cpu/fast/panel.hpp"

namespace gpuann::cpu {

// OpenBLAS is not asked, since its sums depend on the shape of the whole product.
void transform_points(const Kernels& kernels, const Transform& transform, Points points,
                      float* out) {
  const int32_t inputs = transform.inputs;
  std::vector<const float*> vectors(points.count);
  for (int64_t i = 0; i < points.count; ++i) vectors[i] = points[i];
  Panel panel(kernels, inputs);
  panel.fill(vectors, std::vector<float>(inputs).data(), 1, Multiplier::simd);

  std::vector<float> bias = transform.bias;
  bias.resize(round_up(transform.outputs, kRowStep));
  std::vector<float> last_rows;  // of the matrix, if they need padding
  std::vector<float> products(static_cast<size_t>(kRowStep) * panel.columns());
  for_each_piece(transform.outputs, kRowStep, [&](Piece outputs) {
    const float* rows = &transform.matrix[outputs.start * inputs];
    if (outputs.count < kRowStep) {
      last_rows.resize(static_cast<size_t>(kRowStep) * inputs);
      std::copy_n(rows, outputs.count * inputs, last_rows.begin());
      rows = last_rows.data();
    }
    panel.multiply({rows, inputs, kRowStep, inputs}, &bias[outputs.start], products.data());
    for (int64_t point = 0; point < points.count; ++point) {
      for (int64_t i = 0; i < outputs.count; ++i) {
        out[point * transform.outputs + outputs.start + i] = products[i * panel.columns() + point];
      }
    }
  });
}

}  // namespace gpuann::cpu
