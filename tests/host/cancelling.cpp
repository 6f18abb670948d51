// Cancel tokens. How soon a cancelled call returns is measured in bench/.
#include <chrono>
#include <csignal>
#include <future>

#include "tests/support/cases.hpp"
#include "tests/support/threads.hpp"

namespace gpuann::test {
namespace {

using Action = std::pair<const char*, std::function<void(const Call&)>>;

gpuann_cancel_token token;

Call with_token(Call call = {}) {
  token = {};
  call.options.cancel = &token;
  return call;
}

void cancel_from_thread() {
  on_threads(1, [](int64_t) { gpuann_cancel(&token); });
}

void cancel_from_signal_handler() {
  const auto previous = std::signal(SIGUSR1, [](int) { gpuann_cancel(&token); });
  std::raise(SIGUSR1);
  std::signal(SIGUSR1, previous);
}

// Each call is cancelled once it has begun to report, by a callback that itself lets it go on.
void check_long_calls_cancel(const std::string& device, void (*cancel)()) {
  const Context context(device, {.scratch_bytes = 16 * kMiB});
  const Matrix many = clustered(100'000, 16, 1);
  const gpuann_index_options options{.lists = 8, .bits = 4, .refine = GPUANN_ON};
  Index untrained(context, 16, options);
  Index index(context, 16, options);
  index.train(many.slice(0, 500));
  index.add(many.slice(0, 20'000));
  const Bytes saved = index.save();
  const Hits hits = index.search(many.slice(0, 10), 5);

  Progress progress = [&](int64_t, int64_t) { return cancel(), false; };
  for (const Action& action : std::vector<Action>{
           {"train", [&](auto& call) { untrained.train(many, call); }},
           {"add", [&](auto& call) { index.add(many, {}, call); }},
           {"upsert", [&](auto& call) { index.upsert(many, sequence(many.rows, 7), call); }},
           {"retrain", [&](auto& call) { index.retrain({}, call); }},
           {"search", [&](auto& call) { index.search(many, 10, {}, call); }},
           {"knn", [&](auto& call) { context.knn(0, many, many, 10, call); }},
           {"save", [&](auto& call) { index.save(0, call); }},
           {"load", [&](auto& call) { Index::load(context, saved, {}, call); }},
       }) {
    NOTE(action.first);
    CHECK(FAILS(GPUANN_CANCELLED, action.second(with_token(reporting_to(progress)))));
    REQUIRE(index.save() == saved);
    CHECK(same_bytes(index.search(many.slice(0, 10), 5), hits));
  }
  CHECK(untrained.info().trained == 0);
}

}  // namespace

TEST_SUITE_BEGIN("threads");

DEVICE_CASE("another thread cancels a long call and the index stays as it was") {
  check_long_calls_cancel(device, cancel_from_thread);
}

DEVICE_CASE("a signal handler cancels a long call and the index stays as it was") {
  check_long_calls_cancel(device, cancel_from_signal_handler);
}

DEVICE_CASE("a triggered token ends every later call until it is zeroed") {
  gpuann_cancel(nullptr);
  const Context context(device);
  const Matrix rows = clustered(300, 16, 1);
  const Ids ids = sequence(300, 150);
  Index index = Index::build(context, rows, {.bits = 4, .refine = GPUANN_ON});
  const Bytes saved = index.save();
  const Encoded encoded = index.encode(rows);
  Cursor cursor(index, rows.slice(0, 1));

  const Call call = with_token();
  gpuann_cancel(&token);
  CHECK(FAILS(GPUANN_CANCELLED, index.add(rows, {}, call)));
  CHECK(FAILS(GPUANN_CANCELLED, index.upsert(rows, ids, call)));
  CHECK(FAILS(GPUANN_CANCELLED, index.remove(ids, call)));
  CHECK(FAILS(GPUANN_CANCELLED, index.add_encoded(encoded, ids, GPUANN_ON, call)));
  CHECK(FAILS(GPUANN_CANCELLED, index.encode(rows, call)));
  CHECK(FAILS(GPUANN_CANCELLED, index.read({1}, nullptr, call)));
  CHECK(FAILS(GPUANN_CANCELLED, index.search_range(rows, 1, {}, call)));
  CHECK(FAILS(GPUANN_CANCELLED, index.copy_to(context, {}, call)));
  CHECK(FAILS(GPUANN_CANCELLED, context.select(rows, 1, {}, call)));
  CHECK(FAILS(GPUANN_CANCELLED, cursor.next(10, call)));
  CHECK(index.save(0, with_token()) == saved);
  CHECK(sorted(cursor.rest(100)) == sequence(300));
}

DEVICE_CASE("a call that waits for its turn can be cancelled") {
  const Matrix rows = clustered(300, 16, 1);
  Index index = Index::build(Context(device), rows, {.bits = 4, .refine = GPUANN_ON});
  std::future<Verdict> waiter;
  Progress stops_if_waiter_stays = [&](int64_t, int64_t) {
    if (waiter.valid()) return false;
    waiter = std::async(std::launch::async, [&index, call = with_token()] {
      return FAILS(GPUANN_CANCELLED, index.remove({5}, call));
    });
    waiter.wait_for(std::chrono::milliseconds(50));  // time for it to start waiting
    gpuann_cancel(&token);
    return waiter.wait_for(std::chrono::seconds(10)) == std::future_status::timeout;
  };
  CHECK_NOTHROW(index.retrain({}, reporting_to(stops_if_waiter_stays)));
  CHECK(waiter.get());
  CHECK(index.info().rows == 300);
}

TEST_SUITE_END();

}  // namespace gpuann::test
