#include "src/rotation/device_transform.hpp"

#include "src/base/pieces.hpp"

namespace gpuann {

DeviceTransform::DeviceTransform(Device& device, const Transform& transform)
    : model_(std::make_shared<const Model>(
          Model{transform.inputs, Metric::l2, {transform}, VectorType::f32, std::nullopt})),
      store_(device.create_store(model_, {})) {}

void DeviceTransform::apply(std::span<const float> vectors, std::span<float> out,
                            Call& call) const {
  const int32_t inputs = model_->dimension;
  const Rows rows{vectors.data(), ElementType::f32, inputs, std::ssize(vectors) / inputs};
  const std::span bytes(reinterpret_cast<uint8_t*>(out.data()), out.size_bytes());
  for_each_piece(rows.count, store_->batch_rows(), [&](Piece piece) {
    call.checkpoint();
    store_->encode(rows.slice(piece.start, piece.count), call)
        ->read({}, rows_of(bytes, piece, model_->vector_bytes()));
  });
}

}  // namespace gpuann
