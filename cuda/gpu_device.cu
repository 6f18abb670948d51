// The entry to the CUDA back end: a GPU as a Device.
#include <cstring>
#include <utility>

#include "cuda/gpu_store.hpp"
#include "cuda/kselect/kselect.hpp"
#include "cuda/model/kmeans.hpp"
#include "cuda/runtime/workspace.hpp"
#include "cuda/search/graph_hits.hpp"
#include "cuda/tuning.hpp"
#include "src/backend/devices.hpp"

namespace gpuann {
namespace cuda {
namespace {

// Never run. If the driver cannot find its code for a card, it has none of ours.
__global__ void probe() {}

int code_version(int ordinal) {
  const ContextScope scope(primary_context(ordinal));
  cudaFuncAttributes attributes{};
  const cudaError_t status =
      cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(probe));
  if (status == cudaSuccess) return attributes.ptxVersion;
  cudaGetLastError();
  const gpuann_gpu_info info = describe_gpu(ordinal);
  fail(GPUANN_UNAVAILABLE, "this build cannot run on the ", info.name, ", of compute capability ",
       info.compute_capability / 10, ".", info.compute_capability % 10, ": ",
       cudaGetErrorString(status));
}

class GpuDevice final : public Device {
 public:
  GpuDevice(int ordinal, ThreadPool& threads, const DeviceLimits& limits)
      : gpu_(ordinal, code_version(ordinal), threads, limits) {}

  std::unique_ptr<Sample> sample(const Rows& rows, bool normalise, std::span<const int64_t> chosen,
                                 Call& call) override {
    return take_sample(gpu_, rows, normalise, chosen, call);
  }

  std::unique_ptr<Store> create_store(std::shared_ptr<const Model> model,
                                      const StoreOptions& options) override {
    return create_gpu_store(gpu_, std::move(model), options);
  }

  StoreMemory estimate(const Model& model, const StoreOptions& options,
                       int64_t rows) const override {
    return estimate_gpu_store(model, options, rows);
  }

  void select(const Selection& selection, Call& call) override {
    select_rows(gpu_, selection, call);
  }

  bool assign(const Rows& rows, Metric metric, std::span<const float> centroids,
              const Results& nearest, Call& call) override {
    if (rows.count < tuning::kFewestAssignedRows) return false;
    assign_rows(gpu_, rows, metric, centroids, nearest, call);
    return true;
  }

  std::unique_ptr<GraphHits> graph_hits(int64_t most_rows, int64_t k) override {
    return make_graph_hits(gpu_, most_rows, k);
  }

  bool on_host(const void* buffer, const Call& call) const override {
    if (call.stream != nullptr) return false;
    const ContextScope scope(gpu_.heap().context);
    return is_on_host(describe_pointer(buffer));
  }

  void await_caller(Call& call) override { Workspace(gpu_, call).locate(nullptr); }

  void copy(void* to, const void* from, size_t bytes, Call& call) override {
    Workspace workspace(gpu_, call);
    workspace.locate(to);
    workspace.locate(from);
    workspace.begin(Stage::transfer);
    workspace.copy(to, from, bytes);
    workspace.finish();
  }

  DeviceMemory memory() const override {
    return {gpu_.heap().gpu.used(), gpu_.heap().gpu.peak(), gpu_.scratch_bytes(),
            gpu_.scratch_cap()};
  }

 private:
  mutable Gpu gpu_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Device> open_cuda_device(int32_t gpu, ThreadPool& threads,
                                         const DeviceLimits& limits) {
  cuda::require_gpu(gpu);
  return std::make_unique<cuda::GpuDevice>(gpu, threads, limits);
}

gpuann_gpu_info describe_gpu(int32_t gpu) {
  gpuann_gpu_info info{.struct_size = sizeof info, .gpu_count = cuda::require_gpu(gpu)};
  cudaDeviceProp properties{};
  cuda::check(cudaGetDeviceProperties(&properties, gpu));
  info.compute_capability = 10 * properties.major + properties.minor;
  info.multiprocessors = properties.multiProcessorCount;
  info.memory_bytes = properties.totalGlobalMem;
  // The clock is in kHz, and the bus carries two words a cycle.
  const uint64_t words_per_second =
      uint64_t{2000} * cuda::device_attribute(cudaDevAttrMemoryClockRate, gpu);
  info.memory_bytes_per_second = words_per_second * properties.memoryBusWidth / 8;
  static_assert(sizeof info.name == sizeof properties.name);
  std::memcpy(info.name, properties.name, sizeof info.name - 1);
  return info;
}

}  // namespace gpuann
