// The interface of src/backend/, around either engine.
#include "cpu/device.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cpu/codec/codec.hpp"
#include "cpu/engine/prepare.hpp"
#include "cpu/engine/query_batch.hpp"
#include "cpu/ivf/coarse_quantizer.hpp"
#include "cpu/ivf/kmeans.hpp"
#include "cpu/pages/matches.hpp"
#include "src/backend/spilled_code.hpp"
#include "src/backend/stored_vector.hpp"

namespace gpuann::cpu {
namespace {

constexpr uint64_t kDefaultScratchBytes = uint64_t{256} << 20U;

// Larger batches are no faster, and leave longer between reports of progress.
constexpr int64_t kMostBatchRows = 8192;

// A batch has its rows as EncodedRows, but with a list and a plain code for each copy. This is the
// memory behind those parts that are not the caller's.
struct Encoding {
  std::vector<uint32_t> lists;
  std::vector<uint8_t> codes;
  RawBytes vectors;
};

class HostBatch final : public Batch {
 public:
  HostBatch(PagedLists& target, AttributePages* attributes, ThreadPool& threads,
            const Searcher& searcher, const EncodedRows& rows, Encoding owned)
      : target_(target),
        attributes_(attributes),
        threads_(threads),
        rows_(rows),
        owned_(std::move(owned)),
        terms_(rows.lists.size()) {
    searcher.compute_terms(rows_, terms_);
  }

  std::span<const uint32_t> lists() const override { return rows_.lists; }

  void write(std::span<const Place> places, std::span<const int64_t> ids,
             std::span<const uint32_t> row_slots, const Attributes& attributes) override {
    if (attributes_ != nullptr) attributes_->write(places, attributes);
    for (size_t i = 0; i < places.size(); ++i) target_.reserve(places[i], terms_[i]);
    if (!row_slots.empty()) target_.reserve_row_slot(std::ranges::max(row_slots));
    target_.note_vectors(rows_.vectors);
    const int64_t copies = target_.copies();
    const auto code_bytes = copies * static_cast<int64_t>(target_.code_bytes());
    const auto vector_bytes = static_cast<int64_t>(target_.vector_bytes());
    const int64_t block = rows_per_block(ceil_div(code_bytes + vector_bytes, 4));
    for_each_block(threads_, std::ssize(ids), block, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        target_.write(&places[i * copies], row_slots.empty() ? 0 : row_slots[i], ids[i],
                      rows_.codes.data() + i * code_bytes, &terms_[i * copies],
                      rows_.vectors.data() + i * vector_bytes);
      }
    });
  }

  void read(std::span<uint8_t> codes, std::span<uint8_t> vectors) override {
    if (!vectors.empty()) std::ranges::copy(rows_.vectors, vectors.begin());
    if (codes.empty()) return;
    if (target_.copies() == 1) return void(std::ranges::copy(rows_.codes, codes.begin()));
    const size_t copy_bytes = target_.code_bytes();
    const size_t rows = rows_.lists.size() / 2;
    for (size_t i = 0; i < rows; ++i) {
      const uint8_t* first = &rows_.codes[2 * i * copy_bytes];
      const SpilledCode code{first, rows_.lists[2 * i + 1], first + copy_bytes};
      code.join(copy_bytes, &codes[i * (codes.size() / rows)]);
    }
  }

 private:
  PagedLists& target_;
  AttributePages* attributes_;  // may be null
  ThreadPool& threads_;
  EncodedRows rows_;
  Encoding owned_;
  std::vector<RowTerms> terms_;
};

class HostMoves final : public PreparedChange {
 public:
  HostMoves(PagedLists& target, AttributePages* attributes, const Moves& moves)
      : target_(target), attributes_(attributes), moves_(moves) {}

  void apply() override {
    target_.move(moves_.of_row_slots);
    target_.move(moves_.in_lists);
    if (attributes_ != nullptr) attributes_->move(moves_.in_lists);
  }

 private:
  PagedLists& target_;
  AttributePages* attributes_;  // may be null
  const Moves& moves_;
};

// The queries of a search that have one predicate.
struct PredicateGroup {
  uint32_t predicate;
  std::vector<uint32_t> queries;  // of the search
  std::vector<uint32_t> rows;     // of the same, by Search::numbers
};

std::vector<PredicateGroup> group_by_predicate(const Search& search) {
  const auto row_of = [&](uint32_t query) {
    return search.numbers != nullptr ? search.numbers[query] : query;
  };
  const auto predicate_of = [&](uint32_t query) { return search.where.predicates[row_of(query)]; };
  std::vector<uint32_t> order(search.queries.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](uint32_t query) { return std::pair(predicate_of(query), query); });
  std::vector<PredicateGroup> groups;
  for (const uint32_t query : order) {
    if (groups.empty() || groups.back().predicate != predicate_of(query)) {
      groups.push_back({predicate_of(query), {}, {}});
    }
    groups.back().queries.push_back(query);
    groups.back().rows.push_back(row_of(query));
  }
  return groups;
}

class HostStore final : public Store {
 public:
  HostStore(const Engine& engine, const Resources& resources, std::shared_ptr<const Model> model,
            int32_t attributes)
      : engine_(engine),
        resources_(resources),
        model_(std::move(model)),
        lists_(*model_, resources.meter),
        searcher_(engine.searcher(*model_, lists_, resources)) {
    if (attributes != 0) {
      attributes_ = std::make_unique<AttributePages>(model_->lists(), model_->copies(), attributes,
                                                     resources.meter);
    }
    if (const auto& ivf = model_->ivf) {
      coded_dimension_ = ivf->dimension;
      list_assigner_.emplace(*ivf, lists_, engine, resources);
      encoder_ = kind_of(*model_->codec).encoder(*model_, engine, resources);
      tables_ =
          Charge(resources.meter, searcher_->bytes() + list_assigner_->bytes() + encoder_->bytes());
    }
  }

  int64_t batch_rows() const override {
    const size_t copy_bytes = sizeof(uint32_t) + sizeof(float) * coded_dimension_ +
                              (encoder_ ? encoder_->scratch_per_row() : 0) + sizeof(RowTerms) +
                              lists_.code_bytes();
    const size_t row_bytes = model_->copies() * copy_bytes + lists_.vector_bytes();
    return std::min(
        {kMostBatchRows, resources_.cached_rows(model_->dimension), resources_.fit(row_bytes, 2)});
  }

  std::unique_ptr<Batch> encode(const Rows& rows, Call& call) override {
    const size_t vector_bytes = rows.count * lists_.vector_bytes();
    const int64_t copies = rows.count * model_->copies();
    Encoding encoding{std::vector<uint32_t>(copies),
                      std::vector<uint8_t>(copies * lists_.code_bytes()), raw_bytes(vector_bytes)};
    std::vector<float> coded(copies * coded_dimension_);
    const auto keep = [&](int64_t i, const PreparedRow& row) {
      if (row.fault != RowFault::none) refuse_row(rows.first + i, row.fault);
      pack_vector(row.stored, model_->vector_type,
                  encoding.vectors.get() + i * lists_.vector_bytes());
      std::copy_n(row.coded.begin(), coded_dimension_, coded.data() + i * coded_dimension_);
    };
    RowPreparer::prepare(*model_, engine_, resources_.threads, rows, call, keep);
    if (list_assigner_) {
      list_assigner_->assign(coded.data(), encoding.lists, model_->ivf->by_residual, call);
      encoder_->encode({coded.data(), coded_dimension_, copies}, encoding.codes.data(), call);
    }
    const EncodedRows view{encoding.lists, encoding.codes, {encoding.vectors.get(), vector_bytes}};
    return batch_of(view, std::move(encoding));
  }

  std::unique_ptr<Batch> adopt(const EncodedRows& rows, Call& /*call*/) override {
    if (model_->copies() == 1) return batch_of(rows, {});
    const size_t copy_bytes = model_->copy_bytes();
    Encoding apart;
    apart.lists.reserve(2 * rows.lists.size());
    apart.codes.reserve(2 * rows.lists.size() * copy_bytes);
    for (size_t i = 0; i < rows.lists.size(); ++i) {
      const auto code = SpilledCode::split(&rows.codes[i * model_->code_bytes()], copy_bytes);
      apart.lists.insert(apart.lists.end(), {rows.lists[i], code.second_list});
      apart.codes.insert(apart.codes.end(), code.first, code.first + copy_bytes);
      apart.codes.insert(apart.codes.end(), code.second, code.second + copy_bytes);
    }
    const EncodedRows view{apart.lists, apart.codes, rows.vectors};
    return batch_of(view, std::move(apart));
  }

  std::unique_ptr<PreparedChange> prepare_moves(const Moves& moves, Call& /*call*/) override {
    return std::make_unique<HostMoves>(lists_, attributes_.get(), moves);
  }

  std::unique_ptr<PreparedChange> prepare_attributes(std::span<const Place> places,
                                                     const Attributes& attributes,
                                                     Call& /*call*/) override {
    return attributes_->prepare(places, attributes);
  }

  void publish(std::span<const ListState> lists) override {
    for (const ListState& state : lists) {
      lists_.publish(state);
      if (attributes_) attributes_->publish(state);
    }
  }

  void read(std::span<const Place> places, std::span<uint8_t> codes, std::span<uint8_t> vectors,
            Call& /*call*/) const override {
    const size_t code_bytes = codes.empty() ? 0 : model_->code_bytes();
    const size_t vector_bytes = vectors.empty() ? 0 : lists_.vector_bytes();
    const size_t copies = model_->copies();
    for (size_t i = 0; i < places.size() / copies; ++i) {
      const Place* own = &places[i * copies];
      if (copies == 2 && code_bytes != 0) {
        const SpilledCode code{lists_.code(own[0]), own[1].list, lists_.code(own[1])};
        code.join(lists_.code_bytes(), &codes[i * code_bytes]);
      } else {
        std::copy_n(lists_.code(*own), code_bytes, codes.data() + i * code_bytes);
      }
      std::copy_n(lists_.vector(*own), vector_bytes, vectors.data() + i * vector_bytes);
    }
  }

  void read_attributes(std::span<const Place> places, std::span<int64_t> values,
                       std::span<uint8_t> nulls, Call& /*call*/) const override {
    for (size_t i = 0; i < places.size(); ++i) {
      nulls[i] = attributes_->read(places[i], &values[i * (values.size() / places.size())]);
    }
  }

  std::unique_ptr<Mask> make_mask(const AllowedRows& rows, Call& /*call*/) const override {
    return std::make_unique<HostMask>(rows);
  }

  void refresh_mask(Mask& mask, const AllowedRows& rows, std::span<const uint32_t> changed,
                    Call& /*call*/) const override {
    static_cast<HostMask&>(mask).refresh(rows, changed);
  }

  std::unique_ptr<Matches> match(const PredicateTable& table, const Mask* mask,
                                 Call& call) const override {
    return std::make_unique<HostMatches>(lists_, *attributes_, table, mask, call);
  }

  // Queries that share a predicate are searched together. Small groups of them go side by side.
  void search(const Search& search, Call& call) const override {
    if (!search.where) return search_through(RowFilter(lists_, search.mask, call), search, call);
    std::vector<PredicateGroup> groups = group_by_predicate(search);
    const auto large =
        std::partition(groups.begin(), groups.end(), [&](const PredicateGroup& group) {
          return needs_little_scratch(search, std::ssize(group.rows));
        });
    std::mutex mutex;
    resources_.threads.parallel_for(large - groups.begin(), [&](int64_t i) {
      Call part = call.without_progress();
      search_group(search, groups[i], part);
      const std::lock_guard lock(mutex);
      call.work += part.work;
    });
    for (const PredicateGroup& group : std::span(large, groups.end()))
      search_group(search, group, call);
  }

  int32_t probed_lists(const Mask* mask) const override {
    return RowFilter(lists_, mask, Call{}).probed().count();
  }

  double seconds(const Search& search) const override {
    const Call call;
    const RowFilter filter(lists_, search.mask, call);
    const double cycles =
        search.where ? cycles_by_groups(search, filter) : searcher_->cycles(search, filter);
    return cycles / kCyclesPerSecond / resources_.threads.threads();
  }

  StoreMemory memory() const override {
    return {.host = lists_.bytes() + tables_.bytes() + (attributes_ ? attributes_->bytes() : 0)};
  }

 private:
  // The one place where a batch is cut: into even pieces, each of which fits in the scratch.
  void search_through(const RowFilter& filter, const Search& search, Call& call) const {
    const uint64_t candidate_bytes = searcher_->scratch_per_query(search, filter);
    // ListQueries numbers its entries in 32 bits, and each takes more than a byte of the scratch.
    const int64_t most =
        std::min({resources_.fit(query_bytes(), 4), resources_.fit(candidate_bytes, 2),
                  ceil_div(int64_t{1} << 32, static_cast<int64_t>(candidate_bytes))});
    const int64_t pieces = ceil_div(search.queries.count, most);
    for (int64_t i = 0; i < pieces; ++i) {
      const Piece piece = even_share(search.queries.count, pieces, i);
      const auto turn = wait_for_scratch(search, piece.count, call);
      const QueryBatch batch(*model_, search, filter, piece, engine_, resources_.threads);
      if (filter.allowed_rows() == 0 || filter.probed().count() == 0) {
        for (int64_t query = 0; query < batch.count(); ++query) batch.answer(query, {});
      } else if (batch.count() > 0) {
        searcher_->search(batch);
        call.work += batch.work();
      }
    }
  }

  void search_group(const Search& whole, const PredicateGroup& group, Call& call) const {
    const auto& matches = static_cast<const HostMatches&>(*whole.where.matches);
    std::vector<Evidence> evidence(whole.evidence != nullptr ? group.rows.size() : 0);
    Search search = whole;
    search.evidence = nullptr;
    search = search.picking(group.rows);
    if (whole.evidence != nullptr) search.evidence = evidence.data();
    const RowFilter tested = RowFilter(lists_, search.mask, call)
                                 .testing(*attributes_, *search.where.table, group.predicate);
    if (search.probes != 0) {
      search_through(tested, search, call);
    } else if (model_->vector_type != VectorType::none) {
      const std::vector<Place> rows = matches.rows(group.predicate, call);
      search_through(tested.knowing(rows), search, call);
    } else {
      const std::unique_ptr<Mask> mask = matches.make_mask(group.predicate, call);
      search.probes = model_->lists();
      search_through(RowFilter(lists_, mask.get(), call), search, call);
    }
    for (size_t i = 0; i < evidence.size(); ++i) whole.evidence[group.queries[i]] = evidence[i];
  }

  double cycles_by_groups(const Search& whole, const RowFilter& filter) const {
    const auto& matches = static_cast<const HostMatches&>(*whole.where.matches);
    const auto queries = static_cast<double>(whole.queries.count);
    const double rows = whole.where.rows_per_query;
    Search search = whole;
    search.queries.count = std::llround(std::min(queries, whole.where.queries_per_predicate));
    const double groups = queries / std::max<double>(search.queries.count, 1);
    if (search.probes != 0) {
      const double pages = search.probes * (lists_.typical_rows() / kPageRows + 0.5);
      return groups * searcher_->cycles(search, filter) +
             queries * pages * HostMatches::kPageCycles;
    }
    const double share = std::min(rows / std::max<double>(filter.allowed_rows(), 1), 1.0);
    if (model_->vector_type != VectorType::none) {
      return groups * (matches.finding_cycles() + share * searcher_->cycles(search, filter));
    }
    // Codes are scanned by whole pages.
    const double copies = rows * model_->copies() + 1;
    search.probes = static_cast<int32_t>(std::min<double>(model_->lists(), copies));
    search.rows_per_probe = std::min<double>(copies * kPageRows, lists_.rows()) / search.probes;
    return groups * (matches.mask_seconds() * kCyclesPerSecond + searcher_->cycles(search, filter));
  }

  size_t query_bytes() const {
    return sizeof(float) * (model_->stored_dimension() + coded_dimension_) + 2 * sizeof(int64_t);
  }

  bool needs_little_scratch(const Search& search, int64_t queries) const {
    constexpr size_t kCandidateBytes = 64;
    constexpr uint64_t kLittleShares = 64;
    const size_t candidates = search.depth() * model_->copies() + search.probes;
    return queries < resources_.fit(query_bytes() + kCandidateBytes * candidates, kLittleShares);
  }

  // A budget sets the scratch aside once, so searches that need more than a little take turns.
  std::unique_lock<FairMutex> wait_for_scratch(const Search& search, int64_t queries,
                                               const Call& call) const {
    if (resources_.scratch_turns == nullptr || needs_little_scratch(search, queries)) return {};
    return resources_.scratch_turns->write(call);
  }

  std::unique_ptr<Batch> batch_of(const EncodedRows& rows, Encoding owned) {
    return std::make_unique<HostBatch>(lists_, attributes_.get(), resources_.threads, *searcher_,
                                       rows, std::move(owned));
  }

  const Engine& engine_;
  Resources resources_;
  std::shared_ptr<const Model> model_;
  PagedLists lists_;
  std::unique_ptr<AttributePages> attributes_;  // null if rows have none
  std::unique_ptr<Searcher> searcher_;

  // A flat index leaves these empty.
  int32_t coded_dimension_ = 0;
  std::optional<ListAssigner> list_assigner_;
  std::unique_ptr<Encoder> encoder_;
  Charge tables_;  // of the searcher, the assigner and the encoder
};

class HostGraphHits final : public GraphHits {
 public:
  HostGraphHits(int64_t most_rows, int64_t k)
      : k_(k), ids_(most_rows * (k + 1)), distances_(ids_.size()) {}

  Results room() override { return {k_ + 1, ids_.data(), distances_.data()}; }

  void deliver(Piece rows, const Results& to, Call& /*call*/) override {
    for (int64_t row = 0; row < rows.count; ++row) {
      const Results found = room().from(row);
      const int64_t own = std::find(found.ids, found.ids + k_, rows.start + row) - found.ids;
      const auto copy_others = [&](const auto* hits, auto* out) {
        std::copy(hits + own + 1, hits + found.k, std::copy_n(hits, own, out + row * k_));
      };
      copy_others(found.ids, to.ids);
      copy_others(found.distances, to.distances);
    }
  }

 private:
  int64_t k_;
  std::vector<int64_t> ids_;
  std::vector<float> distances_;
};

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
                                      const StoreOptions& options) override {
    return std::make_unique<HostStore>(*engine_, resources_, std::move(model), options.attributes);
  }

  StoreMemory estimate(const Model& model, const StoreOptions& options,
                       int64_t rows) const override {
    const uint64_t tables =
        model.ivf ? estimate_coarse_bytes(*model.ivf) + kind_of(*model.codec).estimate_bytes(model)
                  : 0;
    return {.host = PagedLists::estimate_bytes(model, rows) +
                    AttributePages::estimate_bytes(model, options.attributes, rows) + tables};
  }

  void select(const Selection& selection, Call& call) override {
    for_each_block(resources_.threads, selection.rows, rows_per_block(selection.columns),
                   [&](int64_t first, int64_t end) {
                     call.checkpoint();
                     for (int64_t row = first; row < end; ++row) select_row(selection, row);
                   });
  }

  std::unique_ptr<GraphHits> graph_hits(int64_t most_rows, int64_t k) override {
    return std::make_unique<HostGraphHits>(most_rows, k);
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
