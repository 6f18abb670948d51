// The functions that search indexes and tune their searches, with their filters, predicates and
// cursors.
#include <algorithm>
#include <cmath>
#include <string>

#include "src/abi/arguments.hpp"
#include "src/abi/boundary.hpp"
#include "src/search/candidates.hpp"
#include "src/search/iterative.hpp"
#include "src/tuning/tuner.hpp"

using namespace gpuann;

namespace {

constexpr RowNames kQueries{"queries", "type", "count"};

constexpr int64_t kMostTuningSlots = 1 << 24;
constexpr int64_t kDefaultDrawnQueries = 1000;

std::shared_ptr<const Filter> optional_filter(const gpuann_filter* filter, const Index& index) {
  if (filter == nullptr) return nullptr;
  if (index.labels() != nullptr) index.labels()->refuse("with a filter");
  return object_of("filter", filter);
}

void restore_ids(const Index& index, int64_t* ids, int64_t count, Call& call) {
  if (index.labels() != nullptr && ids != nullptr) index.labels()->restore(ids, count, call);
}

SearchOptions checked_options(const gpuann_search_options* options, const Index& index,
                              int64_t queries) {
  const gpuann_search_options given = read_struct("options", options);
  SearchOptions checked{given, optional_filter(given.filter, index)};
  if (given.predicates == nullptr) return checked;
  checked.predicates = object_of("set of predicates", given.predicates);
  if (const int64_t count = std::ssize(checked.predicates->numbers());
      count != 1 && count != queries) {
    refuse("there are ", count, " predicates for ", queries,
           " queries, but there must be one for all, or one for each");
  }
  return checked;
}

// With no queries, it gives only their count.
Rows checked_sample(const void* queries, int32_t type, int64_t count, int64_t most,
                    int32_t dimension) {
  if (queries == nullptr) {
    check_option("count", count, 1, most);
    return {.count = count != 0 ? count : std::min(kDefaultDrawnQueries, most)};
  }
  check_range("count", count, 1, most);
  return checked_rows(kQueries, queries, type, count, dimension);
}

}  // namespace

gpuann_status gpuann_index_search(const gpuann_index* index, const void* queries, int32_t type,
                                  int64_t count, int64_t k, const gpuann_search_options* options,
                                  int64_t* ids, float* distances, int64_t* hit_counts,
                                  const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& searched = any_index_of(index);
    const Rows rows = checked_rows(kQueries, queries, type, count, searched.dimension());
    const Results results = checked_results(count, k, ids, distances, hit_counts);
    const SearchOptions how = checked_options(options, searched, count);
    search_index(View(searched, this_call), rows, how, results, this_call);
    restore_ids(searched, ids, count * k, this_call);
  });
}

gpuann_status gpuann_index_search_candidates(const gpuann_index* index, const void* queries,
                                             int32_t type, int64_t count, int64_t k,
                                             const gpuann_search_options* options, int64_t* ids,
                                             float* distances, float* error_bounds,
                                             int64_t* hit_counts, const gpuann_call_options* call,
                                             gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& searched = any_index_of(index);
    const Rows rows = checked_rows(kQueries, queries, type, count, searched.dimension());
    const Results results = checked_results(count, k, ids, distances, hit_counts);
    check_buffer("error_bounds", error_bounds, {count, k});
    const SearchOptions how = checked_options(options, searched, count);
    search_candidates(View(searched, this_call), rows, how, results, error_bounds, this_call);
    restore_ids(searched, ids, count * k, this_call);
  });
}

gpuann_status gpuann_index_search_range(const gpuann_index* index, const void* queries,
                                        int32_t type, int64_t count, float radius,
                                        const gpuann_search_options* options, int64_t capacity,
                                        int64_t* ids, float* distances, int64_t* offsets,
                                        const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& searched = any_index_of(index);
    const Rows rows = checked_rows(kQueries, queries, type, count, searched.dimension());
    if (std::isnan(radius)) refuse("radius is NaN");
    check_not_negative("capacity", capacity);
    if (ids != nullptr || distances != nullptr) {
      check_buffer("ids", ids, {capacity});
      check_buffer("distances", distances, {capacity});
    }
    check_buffer("offsets", offsets, {count + 1});
    const RangeSearch range{
        rows, radius, checked_options(options, searched, count), capacity, ids, distances, offsets};
    search_range(View(searched, this_call), range, this_call);
    restore_ids(searched, ids, offsets[count], this_call);
  });
}

gpuann_status gpuann_index_tune(const gpuann_index* index, const void* queries, int32_t type,
                                int64_t count, const int64_t* true_ids, int64_t k, double recall,
                                const gpuann_tuning_options* options, gpuann_tuning* tuning,
                                const gpuann_call_options* call, gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    const Index& tuned = any_index_of(index);
    check_range("k", k, 1, kMaxK - 1);
    const int64_t most_queries = kMostTuningSlots / k;
    const Rows sample = checked_sample(queries, type, count, most_queries, tuned.dimension());
    if (true_ids != nullptr) {
      if (queries == nullptr) refuse("true_ids is given, but queries is NULL");
      if (tuned.labels() != nullptr) tuned.labels()->refuse("tuned on true_ids");
      check_buffer("true_ids", true_ids, {count, k});
    }
    if (std::isnan(recall) || recall <= 0 || recall > 1) {
      refuse("recall is ", std::to_string(recall), ", but must be above 0 and at most 1");
    }
    const gpuann_tuning_options given = read_struct("options", options);
    check_option("batch", given.batch, 1, most_queries);
    check_not_null("tuning", tuning);
    check_struct("tuning", tuning);
    const Workload workload{sample, true_ids, k, given.batch, optional_filter(given.filter, tuned)};
    write_struct(tuning, tune(tuned, workload, recall, this_call));
  });
}

gpuann_status gpuann_index_set_search_defaults(gpuann_index* index,
                                               const gpuann_search_options* options,
                                               const gpuann_call_options* call,
                                               gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Index& target = any_index_of(index);
    const gpuann_search_options given = read_struct("options", options);
    if (given.scan != 0) refuse("scan is ", given.scan, ", but only a search can choose its scan");
    if (given.filter != nullptr) refuse("filter is set, but only a search can have a filter");
    if (given.predicates != nullptr)
      refuse("predicates is set, but only a search can have predicates");
    target.set_search_defaults(given, this_call);
  });
}

gpuann_status gpuann_filter_create(const gpuann_context* context, int32_t kind, const void* data,
                                   int64_t count, gpuann_filter** filter,
                                   const gpuann_call_options* call, gpuann_error* error) {
  return create_handle("filter", filter, call, error, [&](Call& this_call) {
    const auto& home = context_of(context);
    check_range("kind", kind, GPUANN_FILTER_ALLOW_IDS, GPUANN_FILTER_DENY_BITS);
    check_not_negative("count", count);
    const auto known_kind = static_cast<FilterKind>(kind);
    if (lists_ids(known_kind)) {
      check_buffer("data", data, sizeof(int64_t), {count});
    } else {
      check_buffer("data", data, 1, {count / 8 + (count % 8 != 0 ? 1 : 0)});
    }
    return std::make_shared<Filter>(home, known_kind, data, count, this_call);
  });
}

void gpuann_filter_destroy(gpuann_filter* filter) { destroy_handle(filter); }

gpuann_status gpuann_predicates_create(const gpuann_context* context, int64_t count,
                                       const gpuann_condition* conditions, int64_t condition_count,
                                       const int64_t* offsets, const int64_t* members,
                                       int64_t member_count, gpuann_predicates** predicates,
                                       const gpuann_call_options* call, gpuann_error* error) {
  return create_handle("predicates", predicates, call, error, [&](Call& this_call) {
    const auto& home = context_of(context);
    check_range("count", count, 0, kMaxPredicateParts);
    check_range("condition_count", condition_count, 0, kMaxPredicateParts);
    check_range("member_count", member_count, 0, kMaxPredicateParts);
    check_buffer("conditions", conditions, alignof(gpuann_condition), {condition_count});
    if (offsets != nullptr) check_buffer("offsets", offsets, {count + 1});
    check_buffer("members", members, {member_count});
    const Conditions given{count,
                           {conditions, conditions + condition_count},
                           offsets,
                           {members, members + member_count}};
    return std::make_shared<Predicates>(home, given, this_call);
  });
}

void gpuann_predicates_destroy(gpuann_predicates* predicates) { destroy_handle(predicates); }

gpuann_status gpuann_cursor_create(const gpuann_index* index, const void* query, int32_t type,
                                   const gpuann_search_options* options, gpuann_cursor** cursor,
                                   const gpuann_call_options* call, gpuann_error* error) {
  return create_handle("cursor", cursor, call, error, [&](Call& this_call) {
    const auto& searched = object_of("index", index);
    const Rows row =
        checked_rows({"query", "type", "count"}, query, type, 1, searched->dimension());
    return std::make_shared<Cursor>(searched, row, checked_options(options, *searched, 1),
                                    this_call);
  });
}

gpuann_status gpuann_cursor_next(gpuann_cursor* cursor, int64_t k, int64_t* ids, float* distances,
                                 int64_t* hit_count, const gpuann_call_options* call,
                                 gpuann_error* error) {
  return guarded(call, error, [&](Call& this_call) {
    Cursor& source = *object_of("cursor", cursor);
    const Results results = checked_results(1, k, ids, distances, nullptr);
    check_not_null("hit_count", hit_count);
    *hit_count = source.next(results, this_call);
    restore_ids(source.index(), ids, *hit_count, this_call);
  });
}

void gpuann_cursor_destroy(gpuann_cursor* cursor) { destroy_handle(cursor); }
