// The `devices` string of gpuann_context_create().
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpuann {

constexpr int32_t kMaxDevices = 16;  // so that their names always fit in gpuann_context_info
constexpr std::string_view kAutoDevice = "auto";

enum class DeviceKind : uint8_t { cpu, reference, cuda };

struct DeviceName {
  DeviceKind kind = DeviceKind::cpu;
  int32_t gpu = 0;
};

// Gives one or more names, all of GPUs or all of CPUs. It does not take kAutoDevice.
std::vector<DeviceName> parse_device_names(std::string_view devices);

std::string join_device_names(std::span<const DeviceName> names);

}  // namespace gpuann
