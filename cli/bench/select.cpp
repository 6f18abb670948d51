// gpuann bench select: k-selection on a random matrix that is already in the device's memory.
#include <numeric>
#include <optional>
#include <random>

#include "cli/bench/gpu_buffer.hpp"
#include "cli/bench/table.hpp"
#include "cli/commands/commands.hpp"
#include "cli/console.hpp"
#include "cli/statistics.hpp"

namespace gpuann::cli {
namespace {

constexpr int32_t kLargestSweptK = 1024;
constexpr int64_t kCheckedRows = 8;

// An array on the host, with a twin on the GPU if the context has one.
template <class T>
class DeviceArray {
 public:
  DeviceArray(const Context& context, std::vector<T> values) : host_(std::move(values)) {
    if (context.info().gpu_count == 0) return;
    gpu_.emplace(context.first_gpu(), host_.size() * sizeof(T));
    gpu_->upload(host_.data());
  }

  T* on_device() { return gpu_ ? static_cast<T*>(gpu_->data()) : host_.data(); }
  const std::vector<T>& on_host() const { return host_; }

  void download() {
    if (gpu_) gpu_->download(host_.data());
  }

 private:
  std::vector<T> host_;
  std::optional<GpuBuffer> gpu_;
};

// Uniform in [0, 1).
std::vector<float> random_matrix(const BenchSelectCommand& command) {
  // Knuth's MMIX generator: the default matrix has 400 million elements, so it must be quick.
  std::linear_congruential_engine<uint64_t, 6364136223846793005, 1442695040888963407, 0> generator;
  std::vector<float> matrix(static_cast<size_t>(command.rows) * command.columns);
  for (float& value : matrix) value = static_cast<int32_t>(generator() >> 40) * 0x1p-24F;
  return matrix;
}

std::vector<int32_t> values_of_k(const BenchSelectCommand& command) {
  if (!command.sweep) {
    if (command.k > command.columns) {
      throw UsageError(
          text("k is ", command.k, ", but a row has only ", command.columns, " columns"));
    }
    return {command.k};
  }
  std::vector<int32_t> values;
  for (int32_t k = 1; k <= std::min(kLargestSweptK, command.columns); k *= 2) values.push_back(k);
  return values;
}

// A wrong answer has no speed worth printing, so some rows are checked against a sort.
void check_rows(const BenchSelectCommand& command, int32_t k, const std::vector<float>& matrix,
                const std::vector<int64_t>& positions) {
  const float sign = command.options.direction == GPUANN_SELECT_LARGEST ? -1 : 1;
  std::vector<int64_t> order(command.columns);
  for (int64_t sample = 0; sample < kCheckedRows; ++sample) {
    const int64_t row = sample * (command.rows - 1) / (kCheckedRows - 1);
    const auto rank = [&](int64_t column) {
      return std::pair(sign * matrix[row * command.columns + column], column);
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + k, order.end(),
                      [&](int64_t a, int64_t b) { return rank(a) < rank(b); });
    if (!std::equal(order.begin(), order.begin() + k, positions.begin() + row * k)) {
      fail("the selection of ", k, " from row ", row, " differs from a sort");
    }
  }
}

// Seconds for the whole of the median call.
double measure(const BenchSelectCommand& command, const Context& context,
               DeviceArray<float>& matrix, int32_t k) {
  const size_t slots = static_cast<size_t>(command.rows) * k;
  DeviceArray positions(context, std::vector<int64_t>(slots));
  DeviceArray values(context, std::vector<float>(slots));
  ProgressBar bar;
  std::vector<double> seconds;
  for (int64_t iteration = 0; iteration <= command.iterations; ++iteration) {
    bar.show("measuring", iteration, command.iterations);
    const Stopwatch watch;
    check(gpuann_select, context.handle(), matrix.on_device(), command.rows, command.columns, k,
          &command.options, positions.on_device(), values.on_device(), nullptr);
    if (iteration > 0) seconds.push_back(watch.seconds());  // the first warms up
  }
  positions.download();
  check_rows(command, k, matrix.on_host(), positions.on_host());
  return median(seconds);
}

}  // namespace

void run(const BenchSelectCommand& command) {
  const std::vector<int32_t> ks = values_of_k(command);
  const Context context(command.context);
  const bool on_gpu = context.info().gpu_count > 0;
  const double rated = on_gpu ? context.first_gpu_info().memory_bytes_per_second : 0;
  DeviceArray matrix(context, random_matrix(command));

  std::vector<TableRow> rows = {{"rows", "columns", "k", "ms", "GB/s", "bandwidth"}};
  for (const int32_t k : ks) {
    const double seconds = measure(command, context, matrix, k);
    const double bytes_per_second = matrix.on_host().size() * sizeof(float) / seconds;
    rows.push_back({text(command.rows), text(command.columns), text(k), decimal(1e3 * seconds, 3),
                    decimal(bytes_per_second / 1e9, 1),
                    rated > 0 ? decimal(100 * bytes_per_second / rated, 1) + '%' : "-"});
  }
  print(format_table(rows));
  note(text("device: ", context.description()));
  note(rated > 0 ? text("bandwidth: one read of the matrix, as a share of the rated ",
                        decimal(rated / 1e9, 0), " GB/s")
                 : "bandwidth: this device has no rated figure to take a share of");
}

}  // namespace gpuann::cli
