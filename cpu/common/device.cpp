// The Device of both CPU back ends, around the Engine of either.
#include <cstring>
#include <utility>

#include "cpu/common/blocks.hpp"
#include "cpu/common/engine.hpp"
#include "cpu/common/sample.hpp"
#include "cpu/common/store.hpp"

namespace gpuann::cpu {
namespace {

constexpr uint64_t kDefaultScratchBytes = uint64_t{256} << 20U;

class HostDevice final : public Device {
 public:
  HostDevice(std::unique_ptr<Engine> engine, const DeviceLimits& limits)
      : engine_(std::move(engine)),
        resources_{engine_->threads(), limits.host,
                   limits.host.set_aside_scratch(limits.scratch_bytes == 0 ? kDefaultScratchBytes
                                                                           : limits.scratch_bytes),
                   limits.host.has_budget() ? &scratch_turns_ : nullptr} {}

  std::unique_ptr<Sample> sample(const Rows& rows, bool normalise, std::span<const int64_t> chosen,
                                 Call& call) override {
    return take_sample(*engine_, resources_, rows, normalise, chosen, call);
  }

  std::unique_ptr<Store> create_store(std::shared_ptr<const Model> model,
                                      const StoreOptions& /*options*/) override {
    return cpu::create_store(*engine_, resources_, std::move(model));
  }

  StoreMemory estimate(const Model& model, const StoreOptions& /*options*/,
                       int64_t rows) const override {
    return {.host = estimate_store_bytes(model, rows)};
  }

  void select(const Selection& selection, Call& call) override {
    for_each_block(resources_.threads, selection.rows, rows_per_block(selection.columns),
                   [&](int64_t first, int64_t end) {
                     call.checkpoint();
                     for (int64_t row = first; row < end; ++row) select_row(selection, row);
                   });
  }

  bool on_host(const void* /*buffer*/, const Call& /*call*/) const override { return true; }

  void copy(void* to, const void* from, size_t bytes, Call& /*call*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  DeviceMemory memory() const override { return {.scratch_cap = resources_.scratch_bytes}; }

 private:
  void select_row(const Selection& selection, int64_t row) const {
    const float* elements = selection.matrix + row * selection.columns;
    int64_t* positions = selection.positions + row * selection.k;
    engine_->select({elements, elements + selection.columns}, selection.largest,
                    {positions, positions + selection.k});
    float* values = selection.values + row * selection.k;
    for (int64_t i = 0; i < selection.k; ++i) values[i] = elements[positions[i]];
  }

  std::unique_ptr<Engine> engine_;
  FairMutex scratch_turns_;
  Resources resources_;
};

}  // namespace

std::unique_ptr<Device> open_device(std::unique_ptr<Engine> engine, const DeviceLimits& limits) {
  return std::make_unique<HostDevice>(std::move(engine), limits);
}

}  // namespace gpuann::cpu
