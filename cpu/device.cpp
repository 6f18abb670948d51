// The interface of src/backend/, around either engine.
#include "cpu/device.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cpu/codec/codec.hpp"
#include "cpu/engine/prepare.hpp"
#include "cpu/engine/query_batch.hpp"
#include "cpu/ivf/coarse_quantizer.hpp"
#include "cpu/ivf/kmeans.hpp"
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
  HostBatch(PagedLists& target, ThreadPool& threads, const Searcher& searcher,
            const EncodedRows& rows, Encoding owned)
      : target_(target),
        threads_(threads),
        rows_(rows),
        owned_(std::move(owned)),
        terms_(rows.lists.size()) {
    searcher.compute_terms(rows_, terms_);
  }

  std::span<const uint32_t> lists() const override { return rows_.lists; }

  void write(std::span<const Place> places, std::span<const int64_t> ids,
             std::span<const uint32_t> row_slots) override {
    for (size_t i = 0; i < places.size(); ++i) target_.reserve(places[i], terms_[i]);
    if (!row_slots.empty()) target_.reserve_row_slot(std::ranges::max(row_slots));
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
  ThreadPool& threads_;
  EncodedRows rows_;
  Encoding owned_;
  std::vector<RowTerms> terms_;
};

class HostMoves final : public PreparedMoves {
 public:
  HostMoves(PagedLists& target, const Moves& moves) : target_(target), moves_(moves) {}

  void apply() override {
    target_.move(moves_.of_row_slots);
    target_.move(moves_.in_lists);
  }

 private:
  PagedLists& target_;
  const Moves& moves_;
};

class HostStore final : public Store {
 public:
  HostStore(const Engine& engine, const Resources& resources, std::shared_ptr<const Model> model)
      : engine_(engine),
        resources_(resources),
        model_(std::move(model)),
        lists_(*model_, resources.meter),
        searcher_(engine.searcher(*model_, lists_, resources)) {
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

  std::unique_ptr<PreparedMoves> prepare_moves(const Moves& moves, Call& /*call*/) override {
    return std::make_unique<HostMoves>(lists_, moves);
  }

  void publish(std::span<const ListState> lists) override {
    for (const ListState& state : lists) lists_.publish(state);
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

  std::unique_ptr<Mask> make_mask(const AllowedRows& rows, Call& /*call*/) const override {
    return std::make_unique<HostMask>(rows);
  }

  // The one place where a batch is cut: into even pieces, each of which fits in the scratch.
  void search(const Search& search, Call& call) const override {
    const RowFilter filter(lists_, search.mask, call);
    const size_t query_bytes =
        sizeof(float) * (model_->stored_dimension() + coded_dimension_) + 2 * sizeof(int64_t);
    const uint64_t candidate_bytes = searcher_->scratch_per_query(search, filter);
    // ListQueries numbers its entries in 32 bits, and each takes more than a byte of the scratch.
    const int64_t most =
        std::min({resources_.fit(query_bytes, 4), resources_.fit(candidate_bytes, 2),
                  ceil_div(int64_t{1} << 32, static_cast<int64_t>(candidate_bytes))});
    const int64_t pieces = ceil_div(search.queries.count, most);
    for (int64_t i = 0; i < pieces; ++i) {
      const Piece piece = even_share(search.queries.count, pieces, i);
      const auto turn = wait_for_scratch(search, piece.count, query_bytes, call);
      const QueryBatch batch(*model_, search, filter, piece, engine_, resources_.threads);
      if (filter.allowed_rows() == 0 || filter.probed().count() == 0) {
        for (int64_t query = 0; query < batch.count(); ++query) batch.answer(query, {});
      } else if (batch.count() > 0) {
        searcher_->search(batch);
        call.work += batch.work();
      }
    }
  }

  int32_t probed_lists(const Mask* mask) const override {
    return RowFilter(lists_, mask, Call{}).probed().count();
  }

  double seconds(const Search& search) const override {
    constexpr double kCyclesPerSecond = 3e9;
    const Call call;
    const double cycles = searcher_->cycles(search, RowFilter(lists_, search.mask, call));
    return cycles / kCyclesPerSecond / resources_.threads.threads();
  }

  StoreMemory memory() const override { return {.host = lists_.bytes() + tables_.bytes()}; }

 private:
  // A budget sets the scratch aside once, so searches that need more than a little take turns.
  std::unique_lock<FairMutex> wait_for_scratch(const Search& search, int64_t queries,
                                               size_t query_bytes, const Call& call) const {
    constexpr size_t kCandidateBytes = 64;
    constexpr uint64_t kLittleShares = 64;
    const size_t candidates = search.depth() * model_->copies() + search.probes;
    const bool little =
        queries < resources_.fit(query_bytes + kCandidateBytes * candidates, kLittleShares);
    if (resources_.scratch_turns == nullptr || little) return {};
    return resources_.scratch_turns->write(call);
  }

  std::unique_ptr<Batch> batch_of(const EncodedRows& rows, Encoding owned) {
    return std::make_unique<HostBatch>(lists_, resources_.threads, *searcher_, rows,
                                       std::move(owned));
  }

  const Engine& engine_;
  Resources resources_;
  std::shared_ptr<const Model> model_;
  PagedLists lists_;
  std::unique_ptr<Searcher> searcher_;

  // A flat index leaves these empty.
  int32_t coded_dimension_ = 0;
  std::optional<ListAssigner> list_assigner_;
  std::unique_ptr<Encoder> encoder_;
  Charge tables_;  // of the searcher, the assigner and the encoder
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
                                      const StoreOptions& /*options*/) override {
    return std::make_unique<HostStore>(*engine_, resources_, std::move(model));
  }

  StoreMemory estimate(const Model& model, const StoreOptions& /*options*/,
                       int64_t rows) const override {
    const uint64_t tables =
        model.ivf ? estimate_coarse_bytes(*model.ivf) + kind_of(*model.codec).estimate_bytes(model)
                  : 0;
    return {.host = PagedLists::estimate_bytes(model, rows) + tables};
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
