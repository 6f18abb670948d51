#include "plugins/postgres/searcher/session.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "plugins/postgres/searcher/rows.hpp"

namespace searcher {
namespace {

constexpr int64_t kMostHitsOfRequest = 1 << 24;

bool is_program_replaced() {
  struct stat running {};
  struct stat installed {};
  return stat("/proc/self/exe", &running) == 0 && stat(program_invocation_name, &installed) == 0 &&
         (running.st_dev != installed.st_dev || running.st_ino != installed.st_ino);
}

// After an upgrade, new sessions load the new module while the old search process still runs. It
// then ends, and they start the new one.
[[noreturn]] void refuse_other_version() {
  if (!is_program_replaced()) throw Failure(OUTCOME_FAILED, "the request is of another version");
  std::fputs("gpuann_searcher: making way for the version that is now installed\n", stderr);
  std::_Exit(EXIT_SUCCESS);
}

// Codes alone give the candidates that the backend is to re-rank.
Breadth breadth_for_codes(const Breadth& asked) {
  constexpr int32_t kCandidatesPerHit = 4;
  constexpr int32_t kMostCandidates = 1 << 16;
  const int64_t depth = asked.rerank != 0 ? asked.rerank : int64_t{kCandidatesPerHit} * asked.k;
  const auto k = static_cast<int32_t>(std::min<int64_t>(depth, kMostCandidates));
  return {asked.recall < 1 ? k : 0, asked.probes, GPUANN_OFF, asked.recall};
}

}  // namespace

Session::Session(const Library& library, Caches& caches, Channel& channel)
    : library_(library), caches_(caches), channel_(channel), call_(sized<gpuann_call_options>()) {
  call_.cancel = channel.cancel_token();
}

Session::~Session() {
  if (spare_) caches_.unload_unless_current(*spare_);
}

void Session::serve() {
  while (auto message = channel_.receive()) {
    try {
      answer(*message);
    } catch (const Failure& failure) {
      abandon(failure);
    } catch (const std::exception& error) {
      abandon(Failure(OUTCOME_FAILED, error.what()));
    }
  }
}

void Session::answer(Message& message) {
  if (message.header().version != PROTOCOL_VERSION) refuse_other_version();
  switch (message.header().kind) {
    case REQUEST_SEARCH:
      return search(message);
    case REQUEST_BEGIN_SYNC:
      return begin_sync(message);
    case REQUEST_SET_MODEL:
      return set_model(message);
    case REQUEST_APPLY_CHANGES:
      return apply_changes(message);
    case REQUEST_HELP_SYNC:
      apply(*caches_.find_lease(message.take<uint64_t>()), message);
      return channel_.reply();
    case REQUEST_PLAN_TRAINING:
      return channel_.reply({bytes_of(trainer_.plan(message.take<TrainingRequest>()))});
    case REQUEST_ADD_SAMPLE:
      trainer_.add_sample(message.rest());
      return channel_.reply();
    case REQUEST_TRAIN:
      return train(message);
    case REQUEST_JUDGE_MODEL:
      return judge_model(message);
    case REQUEST_REPORT:
      return report(message);
    case REQUEST_BEGIN_ENCODING:
      return begin_encoding(message);
    case REQUEST_ENCODE:
      return encode_rows(message);
    case REQUEST_STATE:
      return channel_.reply({bytes_of(caches_.brief_report(message.take<CacheKey>()))});
    default:
      throw Failure(OUTCOME_FAILED, "the request is of no known kind");
  }
}

// A failure ends whatever the request was a step of.
void Session::abandon(const Failure& failure) {
  const Failure reply =
      lease_ && failure.outcome() == OUTCOME_TOO_LARGE ? lease_->give_up(failure) : failure;
  end_sync();
  encoder_.reset();
  trainer_.forget();
  channel_.reply_failure(reply);
}

// A database cannot be dropped while a backend is connected to it, so a cache that was sound at the
// first request stays so, and the next searches need no system call.
void Session::check_file_once(const CacheKey& key) {
  if (std::memcmp(&key, &checked_, sizeof key) == 0) return;
  caches_.check_file(key);
  checked_ = key;
}

void Session::search(Message& message) {
  const auto& request = message.take<SearchRequest>();
  check_file_once(request.key);
  const Caches::Searchable found = caches_.find(request);
  const Breadth breadth =
      found.form == FORM_CODES ? breadth_for_codes(request.breadth) : request.breadth;
  const int64_t slots = int64_t{request.count} * breadth.k;
  if (slots < 0 || slots > kMostHitsOfRequest) throw Failure(OUTCOME_FAILED, "too many hits");
  Questions questions{.breadth = breadth};
  questions.offsets = message.take_array<int64_t>(int64_t{request.predicates} + 1);
  questions.conditions = message.take_array<gpuann_condition>(questions.offsets.back());
  questions.members = message.take_array<int64_t>(request.members);
  std::vector<int64_t> allowed;
  if (request.allowed >= 0) {
    allowed = found.numbers->numbers_of(message.take_array<int64_t>(request.allowed));
    std::ranges::sort(allowed);
    questions.allowed = allowed;
  }
  questions.vectors = message.take_rows(request.count, vector_bytes(&found.shape));

  SearchSummary summary{found.form,
                        breadth.k,
                        found.largest_component,
                        found.awaits_vectors ? 1 : 0,
                        sized<gpuann_search_report>(),
                        {}};
  gpuann_call_options call = call_;
  if (request.wants_report != 0) {
    call.report = &summary.report;
    std::string_view(found.place == Place::cpu ? "cpu" : library_.context_info().devices)
        .copy(summary.device, sizeof summary.device - 1);
  }
  const auto run = [&] { return library_.search(found.index, found.shape, questions, call); };
  Hits hits = slots > 0 ? caches_.making_room(run, found.index) : Hits{};
  found.numbers->turn_into_ids(hits.ids);
  channel_.reply({bytes_of(summary), std::as_bytes(std::span(hits.ids)),
                  std::as_bytes(std::span(hits.distances))});
  channel_.release_large_buffer();
}

void Session::begin_sync(Message& message) {
  lease_.reset();
  const auto& request = message.take<SyncRequest>();
  if (request.purpose == SYNC_SPARE) spare_ = request.key;
  caches_.check_file(request.key);
  Caches::Sync sync = caches_.begin_sync(request, *call_.cancel);
  lease_ = std::move(sync.lease);
  channel_.reply({bytes_of(sync.progress)});
}

Caches::Lease& Session::lease() const {
  if (!lease_) throw Failure(OUTCOME_FAILED, "no sync has begun");
  return *lease_;
}

void Session::end_sync() {
  lease_.reset();
  code_room_ = std::vector<uint8_t>();
}

void Session::set_model(Message& message) {
  const SyncRequest& cache = lease().description();
  const Bytes model = message.rest();
  Index index = lease().making_room([&] {
    return model.empty() ? library_.create_index(cache.shape.dimension, cache.options)
                         : library_.load_model(model, cache.shape, cache.options.vector_storage);
  });
  lease().choose_form(library_.index_options(index));
  Caches::Contents contents = lease().contents();
  if (contents.form == FORM_CODES) {
    index = lease().making_room([&] { return library_.without_vectors(index, contents.place); });
  }
  contents.numbers = std::make_shared<RowNumbers>(cache.ledger_slots);
  contents.code_bytes = code_bytes(library_, index);
  contents.index = std::move(index);
  channel_.reply({bytes_of(lease().set_contents(std::move(contents)))});
}

SyncProgress Session::apply(Caches::Lease& lease, Message& message) {
  const Shape& shape = lease.description().shape;
  const Caches::Contents cache = lease.contents();
  if (!cache.index) throw Failure(OUTCOME_FAILED, "the index has no model");
  const auto& changes = message.take<Changes>();
  const auto take_ids = [&](int64_t count) {
    return cache.numbers->numbers_of(message.take_array<int64_t>(count));
  };
  const std::vector<int64_t> removed_ids = take_ids(changes.removed);
  const auto width = static_cast<int64_t>(attribute_bytes(lease.description().options.attributes) /
                                          sizeof(int64_t));
  Rows plain;
  Rows coded;
  plain.ids = take_ids(changes.plain);
  coded.ids = take_ids(changes.coded);
  plain.attributes = message.take_array<int64_t>(changes.plain * width);
  coded.attributes = message.take_array<int64_t>(changes.coded * width);
  plain.vectors = message.take_rows(changes.plain, vector_bytes(&shape));
  if (cache.form == FORM_VECTORS) {
    coded.vectors = message.take_rows(changes.coded, vector_bytes(&shape));
    lease.note_component(
        std::max(largest_component(plain.vectors, shape), largest_component(coded.vectors, shape)));
  }
  if (changes.coded > 0) coded.codes = message.take_rows(changes.coded, cache.code_bytes);

  // This ignores cancelling: a batch is small, and must count even if its backend cannot wait.
  lease.making_room([&] {
    if (changes.removed > 0) {
      library_.call(&gpuann_api::index_remove, cache.index.get(), removed_ids.data(),
                    changes.removed, nullptr, nullptr);
    }
    put_rows(library_, cache.index, shape, plain);
    put_coded_rows(library_, cache.index, shape, cache.options.vector_type, coded, code_room_);
  });
  lease.count_encoded(changes.plain);
  return changes.progress;
}

void Session::apply_changes(Message& message) {
  const SyncProgress progress = apply(lease(), message);
  lease().set_progress(progress);
  if (progress.goal == 0) end_sync();
  channel_.reply();
}

void Session::judge_model(Message& message) {
  const auto& request = message.take<TrainingRequest>();
  const Bytes model = message.rest();
  const TrainingPlan plan = caches_.making_room_for(library_.estimate_training(request),
                                                    [&] { return trainer_.judge(request, model); });
  channel_.reply({bytes_of(plan)});
}

void Session::train(Message& message) {
  const auto& request = message.take<TrainingRequest>();
  const Trainer::Result result = caches_.making_room_for(library_.estimate_training(request),
                                                         [&] { return trainer_.train(request); });
  channel_.reply({bytes_of(result.summary), result.model});
}

void Session::begin_encoding(Message& message) {
  encoded_shape_ = message.take<Shape>();
  const Bytes model = message.rest();
  encoder_ = caches_.making_room_for(library_.on_device(model.size()),
                                     [&] { return library_.load_model(model, encoded_shape_, 0); });
  channel_.reply({bytes_of(uint64_t{code_bytes(library_, encoder_)})});
}

void Session::encode_rows(Message& message) {
  const Bytes vectors = message.rest();
  if (vectors.empty()) {
    encoder_.reset();
    return channel_.reply();
  }
  if (!encoder_) throw Failure(OUTCOME_FAILED, "no encoding has begun");
  channel_.reply({caches_.making_room_for(library_.on_device(vectors.size()), [&] {
    return encode(library_, encoder_, encoded_shape_, vectors, call_);
  })});
}

void Session::report(Message& message) {
  const auto& key = message.take<CacheKey>();
  const bool is_of_process = key.file == 0;
  if (is_of_process) caches_.check_all_files();
  caches_.check_file(key);
  const Report report{.cache = caches_.report(key),
                      .context = library_.context_info(),
                      .gpu_budget_bytes = library_.gpu_budget_bytes(),
                      .host_budget_bytes = library_.host_budget_bytes(),
                      .pid = getpid(),
                      .loaded_indexes = is_of_process ? caches_.loaded_count() : 0};
  channel_.reply({bytes_of(report)});
}

}  // namespace searcher
