// From the caller's rows to the floats that are stored and encoded, and on to their bytes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/backend/model.hpp"
#include "src/backend/rows.hpp"

namespace gpuann::cpu {

// Converts one row to floats and checks it. Unless it is good, `out` is left unspecified.
RowFault load_row(const Rows& rows, int64_t row, bool normalise, float* out);

// Takes rows through a model's transforms, one at a time. Each thread needs its own.
class RowPreparer {
 public:
  explicit RowPreparer(const Model& model) : model_(model) {}

  // Unless the row is bad, fills stored() and coded().
  RowFault prepare(const Rows& rows, int64_t row);

  std::span<const float> stored() const { return stored_; }

  // What the quantizer sees.
  std::span<const float> coded() const { return has_own_coded_form(model_) ? coded_ : stored_; }

  static bool has_own_coded_form(const Model& model) {
    return model.quantizer && !model.quantizer->transforms.empty();
  }

 private:
  void apply(std::span<const Transform> transforms, std::vector<float>& vector);

  const Model& model_;
  std::vector<float> stored_;
  std::vector<float> coded_;
  std::vector<float> spare_;
};

// To and from the bytes that Model::vector_bytes() describes.
void pack_vector(std::span<const float> vector, VectorType type, uint8_t* bytes);
void unpack_vector(const uint8_t* bytes, VectorType type, std::span<float> vector);

// To and from the bytes that CodeShape::code_bytes() describes.
void pack_code(const uint32_t* subcodes, const CodeShape& shape, uint8_t* code);

}  // namespace gpuann::cpu
