// GPU memory straight from the driver, which is opened at run time: the command line is built
// without CUDA.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuann::cli {

class GpuBuffer {
 public:
  GpuBuffer(int32_t gpu, size_t bytes);
  ~GpuBuffer();
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;

  void* data() const { return reinterpret_cast<void*>(address_); }

  // Each moves the whole buffer, and waits for it.
  void upload(const void* from) const;
  void download(void* to) const;

 private:
  uint64_t address_ = 0;
  size_t bytes_;
};

}  // namespace gpuann::cli
