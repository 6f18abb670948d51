#include "cpu/flat/flat_search.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "cpu/engine/query_batch.hpp"
#include "cpu/gemm/error_bound.hpp"
#include "cpu/scan/tile_scan.hpp"

namespace gpuann::cpu {
namespace {

constexpr int64_t kFewestForTiles = 5;  // queries

class RowWorker {
 public:
  RowWorker(const RowSource& source, const RowFilter& filter, std::span<TopK> tops,
            int64_t task_rows)
      : source_(source),
        filter_(filter),
        tops_(tops),
        parts_(tops.size()),
        task_rows_(task_rows),
        rescorer_(source),
        error_(source.dimension()),
        buffer_(source.buffer_size(kMaskRows)) {}

  void run(int64_t task) {
    for (size_t i = 0; i < parts_.size(); ++i) parts_[i].open_partial(tops_[i]);
    const int64_t end = std::min<int64_t>(source_.size(0), (task + 1) * task_rows_);
    for (int64_t slot = task * task_rows_; slot < end; slot += kMaskRows) {
      filter_.checkpoint();
      const Place first{0, static_cast<uint32_t>(slot)};
      const uint32_t eligible = source_.eligible(first, filter_);
      if (eligible == 0) continue;
      const int32_t count = std::min<int64_t>(kMaskRows, end - slot);
      if (const float* const* rows = source_.scattered(first)) {
        score(first, ScatteredRows{rows, count, source_.dimension()}, eligible);
      } else {
        score(first, source_.read(first, count, buffer_.data()), eligible);
      }
    }
    for (size_t i = 0; i < parts_.size(); ++i) tops_[i].merge(parts_[i], rescorer_);
  }

 private:
  template <class Run>
  void score(Place first, Run rows, uint32_t eligible) {
    for (TopK& top : parts_) {
      const float margin =
          error_.margin_of_sum(source_.estimate(top.query(), rows, scores_.data()));
      const float limit = top.limit(0, margin);
      const uint32_t mask = source_.kernels().mask_values(scores_.data(), 1, limit) & eligible;
      if (mask != 0) top.offer({first, mask, scores_.data(), 1, 0, margin}, rescorer_);
    }
  }

  const RowSource& source_;
  const RowFilter& filter_;
  std::span<TopK> tops_;
  std::vector<TopK> parts_;
  int64_t task_rows_;
  Rescorer rescorer_;
  ErrorBound error_;
  Uncleared<float> buffer_;
  std::array<float, kMaskRows> scores_{};
};

// One for each thread that the work is worth. Long work gets more, so that threads end together.
int64_t count_tasks(int64_t cycles, int64_t workers) {
  constexpr int64_t kLongTaskCycles = 16 * kCyclesWorthSharing;
  return std::max(std::clamp<int64_t>(cycles / kCyclesWorthSharing, 1, workers),
                  cycles / kLongTaskCycles);
}

void scan_rows(const Resources& resources, const RowSource& source, const RowFilter& filter,
               std::span<TopK> tops) {
  const int64_t rows = source.size(0);
  const int64_t queries = std::ssize(tops);
  const int64_t workers = resources.workers(sizeof(float) * source.buffer_size(kMaskRows + 3) +
                                            queries * TopK::bytes(tops[0].k()));
  const int64_t tasks = count_tasks(queries * rows * (source.dimension() / 3 + 8), workers);
  const int64_t task_rows = round_up(ceil_div(rows, tasks), kMaskRows);
  resources.share(ceil_div(rows, task_rows), workers,
                  [&] { return RowWorker(source, filter, tops, task_rows); });
}

// The stored vectors that a filter allows, from all the lists, as one list with no gaps.
class GatheredVectors final : public RowSource {
 public:
  GatheredVectors(const VectorSource& vectors, const RowFilter& filter)
      : RowSource(vectors), vectors_(vectors) {
    if (filter.known_rows() != nullptr) {
      places_ = *filter.known_rows();
      return;
    }
    places_.reserve(filter.allowed_rows());
    for (uint32_t list = 0; list < lists().count(); ++list) {
      filter.checkpoint();
      for (uint32_t slot = 0; slot < lists().size(list); slot += kPageRows) {
        uint64_t rows = filter.allowed_from({list, slot});
        for (; rows != 0; rows &= rows - 1) {
          const Place place{list, slot + std::countr_zero(rows)};
          if (lists().is_first_copy(place)) places_.push_back(place);
        }
      }
    }
  }

  // A few queries read each row about once, so copying it first would cost more than they do.
  void locate_rows() {
    if (places_.empty()) return;
    rows_.reserve(places_.size() + ScatteredRows::kAhead);
    for (const Place place : places_)
      rows_.push_back(reinterpret_cast<const float*>(lists().vector(place)));
    rows_.insert(rows_.end(), ScatteredRows::kAhead, rows_.back());
  }

  const float* const* scattered(Place first) const override {
    return rows_.empty() ? nullptr : &rows_[first.slot];
  }

  uint32_t size(uint32_t /*list*/) const override { return places_.size(); }

  uint32_t eligible(Place first, const RowFilter& /*filter*/) const override {
    const uint64_t count = std::min<uint64_t>(places_.size() - first.slot, kMaskRows);
    return (uint64_t{1} << count) - 1;
  }

  // Rows that follow each other in one page are read at once, and if all do, where they lie.
  Matrix read(Place first, int32_t count, float* buffer) const override {
    const Place* const places = &places_[first.slot];
    for (int32_t start = 0, end = 1; start < count; start = end++) {
      while (end < count && lists().vector_follows(places[end - 1], places[end])) ++end;
      float* const to = buffer + int64_t{start} * dimension();
      if (end < count) prefetch(vectors_.memory(places[end]).data(), lists().vector_bytes());
      const Matrix run = vectors_.read(places[start], end - start, to);
      if (end - start == count) return run;
      if (run.values != to) std::copy_n(run.values, int64_t{end - start} * dimension(), to);
    }
    return rows_at(buffer, count);
  }

  std::span<const std::byte> memory(Place place) const override {
    return vectors_.memory(places_[place.slot]);
  }

  Hit hit(Place place, double exact) const override {
    Hit found = vectors_.hit(places_[place.slot], exact);
    found.place = place;
    return found;
  }

 private:
  const VectorSource& vectors_;
  std::vector<Place> places_;
  std::vector<const float*> rows_;  // if they have been located
};

class FlatSearcher final : public Searcher {
 public:
  FlatSearcher(const Model& model, const PagedLists& lists, const Kernels& kernels,
               const Resources& resources)
      : resources_(resources),
        vectors_(kernels, lists, model),
        holds_floats_(model.vector_type == VectorType::f32) {}

  uint64_t scratch_per_query(const Search& search, const RowFilter& /*filter*/) const override {
    return TopK::bytes(k_of(search));
  }

  double cycles(const Search& search, const RowFilter& filter) const override {
    return scan_all_cycles(vectors_, search.queries.count, filter.allowed_rows());
  }

  void search(const QueryBatch& batch) const override {
    const PagedLists& lists = vectors_.lists();
    if (lists.count() == 1 && batch.filter().allowed_rows() == lists.rows()) {
      return search(vectors_, batch);
    }
    GatheredVectors gathered(vectors_, batch.filter());
    if (holds_floats_ && batch.count() < kFewestForTiles) gathered.locate_rows();
    search(gathered, batch);
  }

 private:
  void search(const RowSource& source, const QueryBatch& batch) const {
    const int64_t k = k_of(batch.search());
    const Points queries = batch.stored();
    std::vector<TopK> tops = scan_all(resources_, source, batch.filter(), queries, k);
    for_each_best(resources_, source, batch.filter(), tops, k,
                  [&](int64_t i, auto& hits, Rescorer& rescorer) {
                    rescorer.rank(queries[i], hits, k);
                    batch.answer(i, hits);
                  });
  }

  int64_t k_of(const Search& search) const {
    return std::min(search.results.k, vectors_.lists().rows());
  }

  Resources resources_;
  VectorSource vectors_;
  bool holds_floats_;
};

}  // namespace

Matrix VectorSource::read(Place first, int32_t count, float* buffer) const {
  const uint8_t* bytes = lists().vector(first);
  if (type_ == VectorType::f32) return rows_at(reinterpret_cast<const float*>(bytes), count);
  for (int64_t i = 0; i < count; ++i, bytes += lists().vector_bytes()) {
    float scale = 0;
    std::memcpy(&scale, bytes, sizeof scale);
    const auto unpack = type_ == VectorType::f16 ? kernels().scale_halves : kernels().scale_bytes;
    unpack(bytes + sizeof scale, scale, dimension(), buffer + i * dimension());
  }
  return rows_at(buffer, count);
}

std::vector<TopK> scan_all(const Resources& resources, const RowSource& source,
                           const RowFilter& filter, Points queries, int64_t k) {
  std::vector<TopK> tops = open_top_ks(queries, k);
  if (queries.count < kFewestForTiles) {
    scan_rows(resources, source, filter, tops);
  } else {
    const Probes the_one_list{1, std::vector<uint32_t>(queries.count)};
    scan_tiles(resources, source, filter, ListQueries(the_one_list, 1), tops);
  }
  return tops;
}

double scan_all_cycles(const RowSource& source, double queries, double rows) {
  const double dimension = source.dimension();
  const double reading = dimension * 2 / 3;
  if (queries < kFewestForTiles) return rows * (reading + queries * (dimension / 6 + 8));
  return rows * (reading + product_cycles(source, queries));
}

std::unique_ptr<Searcher> make_flat_searcher(const Model& model, const PagedLists& lists,
                                             const Kernels& kernels, const Resources& resources) {
  return std::make_unique<FlatSearcher>(model, lists, kernels, resources);
}

}  // namespace gpuann::cpu
