// The fast engine: threads, SIMD and OpenBLAS, with the reference's answers. To follow a search,
// read search/ivf_search.cpp, topk/top_k.hpp and gemm/error_bound.hpp.
//
// All its parts know two scores, the squared distance and the negated product. A metric that comes
// down to one of them needs only its traits_of().
#include <memory>
#include <span>

#include "cpu/device.hpp"
#include "cpu/flat/flat_search.hpp"
#include "cpu/gemm/panel.hpp"
#include "cpu/ivf/coarse_quantizer.hpp"
#include "cpu/ivf/kmeans.hpp"
#include "cpu/search/ivf_search.hpp"
#include "cpu/topk/select.hpp"

namespace gpuann::cpu {
namespace {

class FastEngine final : public Engine {
 public:
  FastEngine(const Kernels& kernels, ThreadPool& threads) : kernels_(kernels), threads_(threads) {}

  ThreadPool& threads() override { return threads_; }

  std::unique_ptr<Assigner> assigner(const Codebook& codebook,
                                     const Resources& resources) const override {
    return make_assigner(codebook, kernels_, resources);
  }

  std::unique_ptr<Assigner> spill_assigner(const Ivf& ivf, const PagedLists& lists,
                                           const Resources& resources) const override {
    return make_spill_assigner(ivf, lists, kernels_, resources);
  }

  std::unique_ptr<Searcher> searcher(const Model& model, const PagedLists& lists,
                                     const Resources& resources) const override {
    if (model.ivf) return make_ivf_searcher(model, lists, kernels_, resources);
    return make_flat_searcher(model, lists, kernels_, resources);
  }

  void multiply(const Transform& transform, Points points, float* out) const override {
    transform_points(kernels_, transform, points, out);
  }

  void select(std::span<const float> row, bool largest,
              std::span<int64_t> positions) const override {
    select_best(kernels_, row, largest, positions);
  }

 private:
  const Kernels& kernels_;
  ThreadPool& threads_;
};

}  // namespace

std::unique_ptr<Engine> make_fast_engine(const Kernels& kernels, ThreadPool& threads) {
  return std::make_unique<FastEngine>(kernels, threads);
}

}  // namespace gpuann::cpu

namespace gpuann {

std::unique_ptr<Device> open_cpu_device(ThreadPool& threads, const DeviceLimits& limits) {
  return cpu::open_device(cpu::make_fast_engine(*cpu::supported_kernels().back(), threads), limits);
}

}  // namespace gpuann
