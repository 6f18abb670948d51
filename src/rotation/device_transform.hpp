// Matrix products on a device, which makes them as it does for the transforms of a model.
#pragma once

#include <memory>
#include <span>

#include "src/backend/backend.hpp"

namespace gpuann {

class DeviceTransform {
 public:
  DeviceTransform(Device& device, const Transform& transform);

  // Takes vectors of the transform's inputs to vectors of its outputs. If those are of one size,
  // `out` may be `vectors`.
  void apply(std::span<const float> vectors, std::span<float> out, Call& call) const;

 private:
  std::shared_ptr<const Model> model_;
  std::unique_ptr<Store> store_;  // flat, and always empty
};

}  // namespace gpuann
