// The devices and threads that indexes and calls share.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gpuann.h"
#include "src/backend/backend.hpp"
#include "src/base/thread_pool.hpp"
#include "src/context/device_names.hpp"

namespace gpuann {

// Thread-safe. It must outlive everything that its devices make.
class Context {
 public:
  Context(std::string_view devices, const gpuann_context_options& options);

  int32_t device_count() const { return static_cast<int32_t>(devices_.size()); }
  Device& device(int32_t number) { return *devices_[number]; }
  bool has_gpus() const { return names_.front().kind == DeviceKind::cuda; }
  ThreadPool& threads() { return threads_; }

  gpuann_context_info describe() const;

  // Calls task(number, call) for the first `count` devices, side by side as far as the thread limit
  // allows. Of several failures, the lowest device's is thrown.
  template <class Task>
  void on_devices(int32_t count, Call& call, const Task& task) {
    if (count == 1) return task(0, call);
    std::vector<Call> calls(count, Call{.stream = call.stream, .timed = call.timed});
    threads_.parallel_for(count, [&](int64_t i) { task(static_cast<int32_t>(i), calls[i]); });
    for (const Call& part : calls) {
      for (size_t stage = 0; stage < part.gpu_seconds.size(); ++stage) {
        call.gpu_seconds[stage] += part.gpu_seconds[stage];
      }
    }
  }

  // Copy from and to a buffer of the caller's, which is in host or GPU memory.
  void download(void* to_host, const void* from, size_t bytes, Call& call);
  void upload(void* to, const void* from_host, size_t bytes, Call& call);

 private:
  void open(DeviceName name, uint64_t scratch_bytes);
  void open_best(uint64_t scratch_bytes);
  void copy(void* to, const void* from, size_t bytes, const void* callers, Call& call);

  ThreadPool threads_;  // first, since it must outlive the devices
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<DeviceName> names_;
  std::string fallback_reason_;
};

}  // namespace gpuann
