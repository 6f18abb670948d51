// The Store of both CPU devices.
#pragma once

#include <memory>

#include "cpu/common/engine.hpp"

namespace gpuann::cpu {

std::unique_ptr<Store> create_store(const Engine& engine, const Resources& resources,
                                    std::shared_ptr<const Model> model);

}  // namespace gpuann::cpu
