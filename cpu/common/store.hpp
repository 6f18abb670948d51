// The Store of both CPU devices.
#pragma once

#include <memory>

#include "cpu/common/engine.hpp"

namespace gpuann::cpu {

std::unique_ptr<Store> create_store(const Engine& engine, const Resources& resources,
                                    std::shared_ptr<const Model> model);

// As Device::estimate(), for either engine.
uint64_t estimate_store_bytes(const Model& model, int64_t rows);

}  // namespace gpuann::cpu
