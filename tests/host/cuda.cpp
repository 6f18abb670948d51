// A host that uses CUDA itself: its streams and its current context.
#include <bit>
#include <memory>

#include "tests/support/cases.hpp"
#include "tests/support/driver.hpp"
#include "tests/support/threads.hpp"

namespace gpuann::test {
namespace {

using Stream = std::unique_ptr<void, decltype(&driver::destroy_stream)>;

// Makes a call whose input holds junk until a slow stream has written it. The call is made once
// before with the input ready, since a first call's allocations could wait for the stream by luck.
template <class Value>
void call_behind_stream(void* stream, Memory memory, const std::vector<Value>& input,
                        const std::function<void(const Value*, const gpuann_call_options*)>& call) {
  const Buffer source(Memory::gpu, input);
  const Buffer ready(memory, input);
  const Buffer late(memory, input.size(), sizeof(Value));
  const auto options = sized<gpuann_call_options>({.stream = stream});
  call(ready.data<Value>(), &options);
  driver::copy_after_pause(stream, late.data(), source.data(), input.size() * sizeof(Value));
  call(late.data<Value>(), &options);
}

void check_calls_wait(const Context& context, void* stream, Memory memory) {
  const Matrix vectors = clustered(300, 16, 1);
  const int64_t rows = vectors.rows;
  constexpr int32_t kF32 = GPUANN_TYPE_F32;
  const auto behind =
      [&](const std::function<void(const float*, const gpuann_call_options*)>& call) {
        call_behind_stream(stream, memory, vectors.values, call);
      };

  Index index(context, 16, {.bits = 4, .refine = GPUANN_ON});
  behind([&](auto* input, auto* call) {
    checked(gpuann_index_train, index.get(), input, kF32, rows, call);
  });
  behind([&](auto* input, auto* call) {
    checked(gpuann_index_add, index.get(), input, kF32, rows, nullptr, call);
  });
  CHECK(index.search(vectors.slice(5, 1), 2).ids == Ids{5, rows + 5});

  Ids ids(rows);
  Floats distances(rows);
  for (const int64_t count : {rows, int64_t{1}}) {
    behind([&](auto* input, auto* call) {
      checked(gpuann_index_search, index.get(), input, kF32, count, 1, nullptr, ids.data(),
              distances.data(), nullptr, call);
    });
    CHECK(ids == sequence(rows));
  }
  behind([&](auto* input, auto* call) {
    checked(gpuann_knn, context.get(), 16, input, kF32, rows, input, kF32, rows, 1, nullptr,
            ids.data(), distances.data(), nullptr, call);
  });
  CHECK(ids == sequence(rows));
  behind([&](auto* input, auto* call) {
    checked(gpuann_select, context.get(), input, rows, 16, 1, nullptr, ids.data(), distances.data(),
            call);
  });
  CHECK(ids == context.select(vectors, 1).ids);

  call_behind_stream<int64_t>(stream, memory, sequence(rows, 9000), [&](auto* input, auto* call) {
    index = Index(context, 16, {.kind = GPUANN_KIND_FLAT});
    checked(gpuann_index_add, index.get(), vectors.values.data(), kF32, rows, input, call);
  });
  CHECK(index.search(vectors, 1).ids == sequence(rows, 9000));
}

// Makes every kind of call, and says which was the first to change the thread's current context.
Verdict keeps_current_context() {
  void* const current = driver::current_context();
  Verdict verdict;
  const auto after = [&](const char* call) {
    if (verdict && driver::current_context() != current) verdict = failure(call, " changed it");
  };
  auto gpu = sized<gpuann_gpu_info>();
  checked(gpuann_get_gpu_info, 0, &gpu);
  after("get_gpu_info");
  {
    const Matrix vectors = clustered(300, 16, 1);
    const Context context("cuda");
    after("context_create");
    Index index = Index::build(context, vectors, {.refine = GPUANN_ON});
    after("training or adding");
    verdict.include({index.search(vectors, 1, {}, all_in(Memory::gpu)).ids == sequence(300), ""},
                    "wrong hits");
    after("searching");
    verdict.include(REFUSED(index.add(filled(1, 16, kNaN))), "a bad row");
    after("a failed add");
    Index::load(context, index.copy_to(context).save());
    after("copying, saving or loading");
    context.merge(0, {context.knn(0, vectors, vectors, 1)}, all_in(Memory::gpu));
    context.select(vectors, 1);
    after("knn, merge or select");
  }
  after("destroying");
  return verdict;
}

}  // namespace

TEST_SUITE_BEGIN("host");

TEST_CASE("cuda: the library describes the GPU and chooses it") {
  auto gpu = sized<gpuann_gpu_info>();
  checked(gpuann_get_gpu_info, 0, &gpu);
  CHECK(gpu.compute_capability >= 80);
  CHECK(gpu.multiprocessors > 0);
  CHECK(gpu.memory_bytes > 1024 * kMiB);
  CHECK(gpu.memory_bytes_per_second > gpu.memory_bytes);
  CHECK(gpu.name[0] != '\0');
  CHECK(FAILS(GPUANN_UNAVAILABLE, Context(text("cuda:", gpu.gpu_count)), text(gpu.gpu_count)));

  const gpuann_context_info info = Context("auto").info();
  CHECK(std::string(info.devices) == "cuda:0");
  CHECK(std::string(info.fallback_reason).empty());
}

TEST_CASE("cuda: calls start after the work on the caller's stream") {
  const Stream stream(driver::create_stream(), driver::destroy_stream);
  for (const Memory memory : {Memory::gpu, Memory::pinned}) {
    NOTE("input in ", name_of(memory), " memory");
    check_calls_wait(Context("cuda"), stream.get(), memory);
  }
}

TEST_CASE("cuda: calls on two devices start after the work on the caller's stream") {
  const Stream stream(driver::create_stream(), driver::destroy_stream);
  check_calls_wait(Context("cuda:0,cuda:0"), stream.get(), Memory::gpu);
}

TEST_CASE("cuda: calls on two devices start after the work on the calling thread's stream") {
  void* const per_thread = std::bit_cast<void*>(uintptr_t{2});  // cudaStreamPerThread
  check_calls_wait(Context("cuda:0,cuda:0"), per_thread, Memory::gpu);
}

TEST_CASE("cuda: calls neither suffer from nor spoil a graph that the host is capturing") {
  const Matrix vectors = clustered(300, 16, 1);
  const Stream stream(driver::create_stream(), driver::destroy_stream);
  driver::begin_capture(stream.get());
  const Verdict beside = catching([&]() -> Verdict {
    Ids found;
    on_threads(1, [&](int64_t) {
      found = Index::build(Context("cuda"), vectors, {.refine = GPUANN_ON}).search(vectors, 1).ids;
    });
    return {found == sequence(300), "wrong hits"};
  });
  const Call on_stream{.options = {.stream = stream.get()}};
  CHECK(REFUSED(Context("cuda").select(vectors, 1, {}, on_stream), "captured"));
  CHECK(driver::end_capture(stream.get()));
  CHECK(beside);
}

TEST_CASE("cuda: calls with no stream start after the work on the default stream") {
  check_calls_wait(Context("cuda"), nullptr, Memory::gpu);
}

TEST_CASE("cuda: the caller's current CUDA context is left as it was") {
  Verdict with_none;
  Verdict with_its_own;
  on_threads(1, [&](int64_t) {
    with_none = catching(keeps_current_context);
    void* const own = driver::create_context();
    with_its_own = catching(keeps_current_context);
    driver::destroy_context(own);
  });
  CHECK(with_none);
  CHECK(with_its_own);
}

TEST_SUITE_END();

}  // namespace gpuann::test
