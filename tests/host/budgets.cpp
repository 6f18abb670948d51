// Memory budgets, and estimates. On a GPU the budget is the GPU's, and on the CPU the host's.
#include <future>
#include <vector>

#include "tests/support/cases.hpp"
#include "tests/support/process.hpp"

namespace gpuann::test {
namespace {

Context with_budget(const std::string& device, uint64_t bytes) {
  gpuann_context_options options{};
  (is_gpu(device) ? options.gpu_budget_bytes : options.host_budget_bytes) = bytes;
  return Context(device, options);
}

uint64_t peak_bytes(const Context& context) {
  const gpuann_context_info info = context.info();
  return info.gpu_count > 0 ? info.gpu_peak_bytes : info.host_peak_bytes;
}

uint64_t gpu_bytes(const gpuann_index_info& info) {
  return info.gpu_model_bytes + info.gpu_row_bytes + info.gpu_vector_bytes;
}

uint64_t budgeted_bytes(const std::string& device, const Index& index) {
  return is_gpu(device) ? gpu_bytes(index.info()) : index.info().host_bytes;
}

// Adds the rows again and again, until the budget is spent.
void fill(Index& index, const Matrix& rows, int64_t most_adds) {
  const auto add_all = [&] {
    for (int64_t i = 0; i < most_adds; ++i) index.add(rows);
  };
  REQUIRE(FAILS(GPUANN_OUT_OF_MEMORY, add_all(), "budget"));
}

gpuann_memory_estimate estimate_of(const Context& context, int32_t dimension,
                                   gpuann_index_options options, int64_t rows) {
  auto estimate = sized<gpuann_memory_estimate>();
  options = sized(options);
  checked(gpuann_estimate_memory, context.get(), dimension, &options, rows, &estimate);
  return estimate;
}

}  // namespace

TEST_SUITE_BEGIN("budgets");

DEVICE_CASE("an add past the budget fails and leaves the first rows") {
  const Matrix first = clustered(10'000, 128, 1);
  const Matrix million = filled(1'000'000, 128, 1);
  for (const int32_t kind : {GPUANN_KIND_IVF_PQ, GPUANN_KIND_FLAT}) {
    const Context context = with_budget(device, 64 * kMiB);
    Index index(context, 128, {.kind = kind, .lists = 16, .bits = 4, .refine = GPUANN_ON});
    index.train(first.slice(0, 500));
    index.add(first);
    NOTE(describe(index));
    const uint64_t before = budgeted_bytes(device, index);

    CHECK(FAILS(GPUANN_OUT_OF_MEMORY, index.add(million), "budget"));
    CHECK(peak_bytes(context) <= 64 * kMiB);
    CHECK(budgeted_bytes(device, index) <= before + 4 * kMiB);
    CHECK(holds(device, index, Contents(first, sequence(first.rows))));
    index.add(first);
    CHECK(index.search(first.slice(7, 1), 2).ids == Ids{7, 10'007});
  }
}

DEVICE_CASE("most of a budget can be filled with rows") {
  const Matrix rows = clustered(1000, 128, 1);
  const int64_t heap_before = heap_bytes();
  const Context context = with_budget(device, 256 * kMiB);
  Index index(context, 128, {.kind = GPUANN_KIND_FLAT});
  fill(index, rows, 600);
  CHECK(budgeted_bytes(device, index) >= 220 * kMiB);
  CHECK(index.info().rows * 128 * sizeof(float) >= 200 * kMiB);
  CHECK(heap_bytes() <= heap_before + 264 * kMiB);  // what is counted is what is held
  CHECK(index.search(rows.slice(3, 1), 2).ids == Ids{3, 1003});
  CHECK(peak_bytes(context) <= 256 * kMiB);
}

DEVICE_CASE("a full index still searches and removes and then takes rows again") {
  const Matrix rows = clustered(2000, 128, 1);
  const Context context = with_budget(device, 48 * kMiB);
  Index index(context, 128, {.lists = 16, .bits = 4, .refine = GPUANN_ON, .probes = 1});
  index.train(rows.slice(0, 500));
  fill(index, rows, 60);
  const Hits hits = index.search(rows.slice(0, 300), 1, {.rerank = 200});
  CHECK(hits.distances == Floats(300, 0));

  CHECK(FAILS(GPUANN_OUT_OF_MEMORY, index.copy_to(context), "budget"));
  CHECK(FAILS(GPUANN_OUT_OF_MEMORY, Index::load(context, index.save()), "budget"));
  CHECK(FAILS(GPUANN_OUT_OF_MEMORY, index.retrain(), "budget"));
  CHECK(same_bytes(index.search(rows.slice(0, 300), 1, {.rerank = 200}), hits));

  CHECK(index.remove(sequence(10'000)) == 10'000);
  for (int i = 0; i < 4; ++i) index.add(rows);
  CHECK(peak_bytes(context) <= 48 * kMiB);
}

DEVICE_CASE("the host budget holds and is given back") {
  const Matrix rows = clustered(5000, 128, 1);
  const Context context(device, {.host_budget_bytes = 64 * kMiB});
  const auto fill_one = [&] {
    Index index(context, 128, {.kind = GPUANN_KIND_FLAT, .vector_storage = GPUANN_VECTORS_HOST});
    fill(index, rows, 40);
    CHECK(context.info().host_bytes >= index.info().rows * 128 * sizeof(float));
    return index.info().rows;
  };
  const int64_t first = fill_one();
  const uint64_t left = context.info().host_bytes;
  CHECK(left <= 16 * kMiB);  // a GPU's staging buffers stay
  CHECK(fill_one() == first);
  CHECK(context.info().host_bytes == left);
  CHECK(context.info().host_peak_bytes <= 64 * kMiB);
}

DEVICE_CASE("large searches from several threads share the scratch of a small budget") {
  const Context context = with_budget(device, 64 * kMiB);
  const Index index = Index::build(context, clustered(2000, 8, 1), {.lists = 16, .probes = 2});
  const Matrix queries = clustered(4000, 8, 2);
  const Hits alone = index.search(queries, 100);
  std::vector<std::future<Hits>> together(4);
  for (auto& each : together)
    each = std::async(std::launch::async, [&] { return index.search(queries, 100); });
  for (auto& each : together) CHECK(each.get().ids == alone.ids);
  CHECK(peak_bytes(context) <= 64 * kMiB);
}

DEVICE_CASE("an estimate is on the high side and near") {
  const Matrix vectors = clustered(50'000, 32, 1);
  for (const Layout& layout : every_layout(device)) {
    const Context context(layout.devices);
    const gpuann_memory_estimate estimate = estimate_of(context, 32, layout.options, vectors.rows);
    CHECK(context.info().gpu_bytes == 0);
    Index index(context, 32, layout.options);
    index.train(vectors.slice(0, 600));
    index.add(vectors);
    NOTE(describe(index));

    const uint64_t on_gpus = estimate.gpu_bytes * context.info().gpu_count;
    CHECK(gpu_bytes(index.info()) <= on_gpus);
    CHECK(on_gpus <= 2 * gpu_bytes(index.info()) + 8 * kMiB);
    CHECK(index.info().host_bytes <= estimate.host_bytes);
    CHECK(estimate.host_bytes <= 2 * index.info().host_bytes + 8 * kMiB);
  }
}

TEST_CASE("the automatic kind chooses nothing that would lower the limit on rows") {
  constexpr int64_t kMostRows = 1 << 30;
  CHECK(estimate_of(Context("cpu"), 8, {.kind = GPUANN_KIND_AUTO}, kMostRows).host_bytes >
        kMostRows);
}

DEVICE_CASE("a budget of the estimate is enough to build and search") {
  const Matrix vectors = clustered(30'000, 64, 1);
  const gpuann_index_options options{.bits = 4, .refine = GPUANN_ON};
  const gpuann_memory_estimate estimate =
      estimate_of(Context(device, {.scratch_bytes = 16 * kMiB}), 64, options, vectors.rows);
  const uint64_t budget = (is_gpu(device) ? estimate.gpu_bytes : estimate.host_bytes) +
                          estimate.training_bytes + estimate.scratch_bytes;
  const Index index = Index::build(with_budget(device, budget), vectors, options);
  CHECK(index.search(vectors.slice(0, 500), 1).ids == sequence(500));
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("large");

DEVICE_CASE("100000 one-row adds take the memory of one large add") {
  const Matrix vectors = clustered(100'000, 16, 1);
  const Context context = with_budget(device, 256 * kMiB);
  Index index(context, 16, {.lists = 32, .bits = 4, .refine = GPUANN_ON});
  index.train(vectors.slice(0, 1000));
  for (int64_t row = 0; row < vectors.rows; ++row) index.add(vectors.slice(row, 1));
  CHECK(index.read(sequence(vectors.rows)).values == vectors.values);
  CHECK(budgeted_bytes(device, index) <= budgeted_bytes(device, index.copy_to(context)) * 3 / 2);
}

TEST_SUITE_END();

}  // namespace gpuann::test
