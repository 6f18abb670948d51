#include "src/context/device_names.hpp"

#include <algorithm>
#include <charconv>

#include "src/base/checks.hpp"

namespace gpuann {
namespace {

constexpr std::string_view kCpu = "cpu";
constexpr std::string_view kReference = "cpu:reference";
constexpr std::string_view kFirstGpu = "cuda";
constexpr std::string_view kGpuPrefix = "cuda:";
constexpr size_t kMostQuoted = 64;  // characters of a bad name in a message

DeviceName parse_name(std::string_view name) {
  if (name == kCpu) return {DeviceKind::cpu};
  if (name == kReference) return {DeviceKind::reference};
  if (name == kFirstGpu) return {DeviceKind::cuda};
  if (name == kAutoDevice) refuse("devices lists \"auto\" with others, but it must stand alone");
  if (name.starts_with(kGpuPrefix)) {
    const char* const end = name.data() + name.size();
    int32_t gpu = 0;
    const auto [stop, fault] = std::from_chars(name.data() + kGpuPrefix.size(), end, gpu);
    if (fault == std::errc() && stop == end && gpu >= 0) return {DeviceKind::cuda, gpu};
  }
  refuse("devices names \"", name.substr(0, kMostQuoted),
         "\", which is not one of auto, cpu, cpu:reference, cuda and cuda:N");
}

std::string spell(DeviceName name) {
  if (name.kind == DeviceKind::cuda) return text(kGpuPrefix, name.gpu);
  return text(name.kind == DeviceKind::cpu ? kCpu : kReference);
}

}  // namespace

std::vector<DeviceName> parse_device_names(std::string_view devices) {
  const int64_t count = std::ranges::count(devices, ',') + 1;
  check_range("the number of devices", count, 1, kMaxDevices);

  std::vector<DeviceName> names;
  for (size_t start = 0; start <= devices.size();) {
    const size_t end = std::min(devices.find(',', start), devices.size());
    names.push_back(parse_name(devices.substr(start, end - start)));
    start = end + 1;
  }

  const int64_t gpus = std::ranges::count(names, DeviceKind::cuda, &DeviceName::kind);
  if (gpus != 0 && gpus != count) {
    refuse("devices is \"", devices, "\", but must be all GPUs or all CPUs");
  }
  return names;
}

std::string join_device_names(std::span<const DeviceName> names) {
  std::string joined;
  for (const DeviceName name : names) joined += text(joined.empty() ? "" : ",", spell(name));
  return joined;
}

}  // namespace gpuann
