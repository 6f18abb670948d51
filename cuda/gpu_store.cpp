#include "cuda/gpu_store.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/filter/id_mask.hpp"
#include "cuda/filter/matches.hpp"
#include "cuda/model/gpu_model.hpp"
#include "cuda/pages/paged_lists.hpp"
#include "cuda/pages/row_io.hpp"
#include "cuda/runtime/workspace.hpp"
#include "cuda/search/evidence.hpp"
#include "cuda/search/search.hpp"
#include "cuda/search/searchers.hpp"
#include "cuda/tuning.hpp"
#include "src/backend/spilled_code.hpp"

namespace gpuann::cuda {
namespace {

// A warp reads each row's place and attributes, which over the bus suits only a few.
constexpr size_t kMostPinnedRows = 1024;

class StagedAttributes {
 public:
  StagedAttributes(Arena& arena, size_t most, const PageLayout& layout)
      : each_(layout.attributes()),
        values_(arena, Location::host, most * each_, kMostPinnedRows * each_),
        nulls_(arena, Location::host, each_ != 0 ? most : 0, kMostPinnedRows) {}

  RowAttributes fetch(const Workspace& workspace, const Attributes& all, Piece rows) const {
    if (each_ == 0 || rows.count == 0) return {};
    return {values_.fetch(workspace, &all.values[rows.start * each_], rows.count * each_),
            nulls_.fetch(workspace, &all.nulls[rows.start], rows.count)};
  }

 private:
  size_t each_;
  Staged<int64_t> values_;
  Staged<uint8_t> nulls_;
};

// Scratch for telling kernels where rows go.
struct Placement {
  Placement(Arena& arena, size_t most, const PageLayout& layout)
      : places(arena, Location::host, most * layout.copies, kMostPinnedRows),
        attributes(arena, most, layout),
        ids(arena, Location::host, most, kMostPinnedRows),
        row_slots(arena, Location::host, layout.copies == 2 ? most : 0, kMostPinnedRows) {}

  Staged<Place> places;
  StagedAttributes attributes;
  Staged<int64_t> ids;
  Staged<uint32_t> row_slots;
};

// For work that leaves a store unusable if it stops half way.
template <class Work>
void complete_or_give_up(Gpu& gpu, const Work& work) {
  try {
    work();
  } catch (...) {
    gpu.give_up();
    throw;
  }
}

// Its rows are in the scratch memory of its workspace.
class GpuBatch final : public Batch {
 public:
  GpuBatch(Gpu& gpu, const GpuModel& model, PagedLists& lists, KnownValues& known, Call& call)
      : model_(model), paged_(lists), known_(known), workspace_(gpu, call) {}

  void encode(const Rows& rows) {
    const Location location = workspace_.locate(rows.data);
    const auto [staged_lists, encoder] = workspace_.divide_scratch([&](Arena& arena) {
      placement_.emplace(arena, rows.count, paged_.layout());
      const Staged<uint32_t> lists(arena, Location::host, rows.count * copies());
      return std::pair{lists, Encoder(arena, workspace_.gpu(), model_, rows, location, rows.count)};
    });
    lists_.resize(rows.count * copies());
    const Encoder::Encoded encoded =
        encoder.encode(workspace_, rows, staged_lists.target(lists_.data()));
    codes_ = encoded.codes;
    vectors_ = encoded.vectors;
    encoder.require_good(workspace_, rows);
    if (model_.ivf) staged_lists.deliver(workspace_, lists_.data(), lists_.size());
    workspace_.finish();
  }

  void adopt(const EncodedRows& rows) {
    lists_.resize(rows.lists.size() * copies());
    for (int64_t row = 0; row < std::ssize(rows.lists); ++row) {
      lists_[row * copies()] = rows.lists[row];
      if (copies() == 1) continue;
      const Model& model = model_.host;
      lists_[2 * row + 1] =
          SpilledCode::split(&rows.codes[row * model.code_bytes()], model.copy_bytes()).second_list;
    }
    const auto [codes, vectors] = workspace_.divide_scratch([&](Arena& arena) {
      placement_.emplace(arena, rows.lists.size(), paged_.layout());
      auto* const first = arena.take<uint8_t>(rows.codes.size());
      return std::pair{first, arena.take<uint8_t>(rows.vectors.size())};
    });
    workspace_.begin(Stage::transfer);
    workspace_.copy(codes, rows.codes.data(), rows.codes.size());
    workspace_.copy(vectors, rows.vectors.data(), rows.vectors.size());
    workspace_.finish();
    codes_ = codes;
    vectors_ = vectors;
  }

  std::span<const uint32_t> lists() const override { return lists_; }

  void write(std::span<const Place> places, std::span<const int64_t> ids,
             std::span<const uint32_t> row_slots, const Attributes& attributes) override {
    const ContextScope scope = workspace_.reenter();
    known_.write(places, attributes, paged_.statistics().rows / copies());
    paged_.reach(workspace_, places, row_slots);
    workspace_.begin(Stage::encode);
    const PlacedRows rows{
        std::ssize(ids),
        placement_->places.fetch(workspace_, places.data(), places.size()),
        placement_->ids.fetch(workspace_, ids.data(), ids.size()),
        row_slots.empty()
            ? nullptr
            : placement_->row_slots.fetch(workspace_, row_slots.data(), row_slots.size()),
        codes_,
        vectors_,
        placement_->attributes.fetch(workspace_, attributes, {0, std::ssize(ids)})};
    if (model_.blind_rule.heeds_lengths())
      note_longest(workspace_, paged_.view().layout, vectors_, rows.count,
                   model_.longest_square.data<float>());
    if (model_.codec) {
      model_.codec->write_rows(workspace_, paged_.view(), rows);
    } else {
      write_rows(workspace_, paged_.view(), rows);
    }
    workspace_.finish();
  }

  void read(std::span<uint8_t> codes, std::span<uint8_t> vectors) override {
    const ContextScope scope = workspace_.reenter();
    workspace_.copy(codes.data(), codes_, codes.size());
    workspace_.copy(vectors.data(), vectors_, vectors.size());
    workspace_.finish();
  }

 private:
  int copies() const { return model_.host.copies(); }

  const GpuModel& model_;
  PagedLists& paged_;
  KnownValues& known_;
  std::vector<uint32_t> lists_;
  Workspace workspace_;
  std::optional<Placement> placement_;
  const uint8_t* codes_ = nullptr;
  const uint8_t* vectors_ = nullptr;
};

class GpuMoves final : public PreparedChange {
 public:
  GpuMoves(Gpu& gpu, PagedLists& lists, KnownValues& known, const Moves& moves, Call& call)
      : lists_(lists),
        known_(known),
        moves_(moves),
        workspace_(gpu, call),
        staged_(workspace_.divide_scratch([&](Arena& arena) {
          return std::pair{stage(arena, moves.of_row_slots), stage(arena, moves.in_lists)};
        })) {}

  // It is not timed, because timers allocate.
  void apply() override {
    const ContextScope scope = workspace_.reenter();
    complete_or_give_up(workspace_.gpu(), [&] {
      make(moves_.of_row_slots, staged_.first);
      make(moves_.in_lists, staged_.second);
      known_.move(moves_.in_lists);
      workspace_.finish();
    });
  }

 private:
  static constexpr size_t kAtATime = size_t{1} << 16;

  template <class Each>
  static Staged<Each> stage(Arena& arena, const std::vector<Each>& moves) {
    return {arena, Location::host, std::min(moves.size(), kAtATime)};
  }

  template <class Each>
  void make(const std::vector<Each>& moves, const Staged<Each>& staged) {
    for_each_piece(std::ssize(moves), kAtATime, [&](Piece piece) {
      if (piece.start > 0) workspace_.finish();
      lists_.move(workspace_, staged.fetch(workspace_, &moves[piece.start], piece.count),
                  piece.count);
    });
  }

  PagedLists& lists_;
  KnownValues& known_;
  const Moves& moves_;
  Workspace workspace_;
  std::pair<Staged<SlotMove>, Staged<Move>> staged_;
};

class NewAttributes final : public PreparedChange {
 public:
  NewAttributes(Gpu& gpu, const PagedLists& lists, KnownValues& known,
                std::span<const Place> places, const Attributes& attributes, Call& call)
      : lists_(lists),
        known_(known),
        of_first_(known.first->prepare(places, attributes)),
        places_(places),
        attributes_(attributes),
        workspace_(gpu, call),
        staged_(workspace_.divide_scratch([&](Arena& arena) {
          return Placement(arena, std::min(attributes.nulls.size(), kAtATime), lists.layout());
        })) {
    load_attribute_writer();
  }

  void apply() override {
    const ContextScope scope = workspace_.reenter();
    const int copies = lists_.layout().copies;
    of_first_->apply();
    known_.sample.change(places_, attributes_);
    complete_or_give_up(workspace_.gpu(), [&] {
      for_each_piece(std::ssize(attributes_.nulls), kAtATime, [&](Piece rows) {
        write_attributes(
            workspace_, lists_.view(),
            staged_.places.fetch(workspace_, &places_[rows.start * copies], rows.count * copies),
            rows.count, staged_.attributes.fetch(workspace_, attributes_, rows));
        workspace_.finish();
      });
    });
  }

 private:
  static constexpr size_t kAtATime = size_t{1} << 15;

  const PagedLists& lists_;
  KnownValues& known_;
  std::unique_ptr<PreparedChange> of_first_;
  std::span<const Place> places_;
  Attributes attributes_;
  Workspace workspace_;
  Placement staged_;
};

class GpuStore final : public Store {
 public:
  GpuStore(Workspace& workspace, std::shared_ptr<const Model> model, const StoreOptions& options)
      : gpu_(workspace.gpu()),
        host_model_(std::move(model)),
        model_(workspace, *host_model_, options),
        lists_(workspace, host_model_->lists(), GpuModel::page_layout(*host_model_, options),
               options),
        known_(*host_model_, options, gpu_.heap().host) {
    workspace.finish();
  }

  // Encoding floats from the host takes the most scratch. The rows get an eighth of the cap, and
  // the scores that choose their lists up to a quarter, which leaves room for batches side by side.
  int64_t batch_rows() const override {
    const Model& model = *host_model_;
    size_t floats = size_t{2} * model.dimension + model.vector_bytes() / sizeof(float);
    for (const Transform& step : model.transforms) floats += step.outputs;
    size_t bytes = 64;  // for its list, place, id and the like
    bytes += lists_.layout().attribute_words * sizeof(uint32_t);
    if (model.ivf) {
      for (const Transform& step : model.ivf->transforms) floats += step.outputs;
      const GpuCodec& codec = *model_.codec;
      bytes += codec.encode_scratch_bytes(1) - codec.encode_scratch_bytes(0) +
               model.copies() * model.code_bytes() +
               (model.copies() - 1) * Ivf::kSpillCandidates * sizeof(Candidate);
    }
    const auto fitting =
        static_cast<int64_t>(gpu_.scratch_cap() / 8 / (bytes + floats * sizeof(float)));
    return std::clamp<int64_t>(fitting, 1, tuning::batch_rows(model.dimension * sizeof(float)));
  }

  std::unique_ptr<Batch> encode(const Rows& rows, Call& call) override {
    auto batch = std::make_unique<GpuBatch>(gpu_, model_, lists_, known_, call);
    batch->encode(rows);
    return batch;
  }

  std::unique_ptr<Batch> adopt(const EncodedRows& rows, Call& call) override {
    auto batch = std::make_unique<GpuBatch>(gpu_, model_, lists_, known_, call);
    batch->adopt(rows);
    return batch;
  }

  std::unique_ptr<PreparedChange> prepare_moves(const Moves& moves, Call& call) override {
    return std::make_unique<GpuMoves>(gpu_, lists_, known_, moves, call);
  }

  std::unique_ptr<PreparedChange> prepare_attributes(std::span<const Place> places,
                                                     const Attributes& attributes,
                                                     Call& call) override {
    known_.ranges.widen(attributes);
    return std::make_unique<NewAttributes>(gpu_, lists_, known_, places, attributes, call);
  }

  void publish(std::span<const ListState> lists) override {
    Call call;
    Workspace workspace(gpu_, call);
    complete_or_give_up(gpu_, [&] {
      lists_.publish(workspace, lists);
      known_.publish(lists);
      workspace.finish();
    });
  }

  void read(std::span<const Place> places, std::span<uint8_t> codes, std::span<uint8_t> vectors,
            Call& call) const override {
    Workspace workspace(gpu_, call);
    const auto [staged_places, staged_codes, staged_vectors] =
        workspace.divide_scratch([&](Arena& arena) {
          return std::tuple{Staged<Place>(arena, Location::host, places.size()),
                            Staged<uint8_t>(arena, Location::host, codes.size()),
                            Staged<uint8_t>(arena, Location::host, vectors.size())};
        });
    workspace.begin(Stage::transfer);
    read_rows(workspace, *host_model_, lists_.view(),
              staged_places.fetch(workspace, places.data(), places.size()),
              std::ssize(places) / host_model_->copies(),
              codes.empty() ? nullptr : staged_codes.target(codes.data()),
              vectors.empty() ? nullptr : staged_vectors.target(vectors.data()));
    workspace.finish();
    staged_codes.deliver(workspace, codes.data(), codes.size());
    staged_vectors.deliver(workspace, vectors.data(), vectors.size());
    workspace.finish();
  }

  void read_attributes(std::span<const Place> places, std::span<int64_t> values,
                       std::span<uint8_t> nulls, Call& call) const override {
    Workspace workspace(gpu_, call);
    const auto [staged_places, staged_values, staged_nulls] =
        workspace.divide_scratch([&](Arena& arena) {
          return std::tuple{Staged<Place>(arena, Location::host, places.size(), kMostPinnedRows),
                            Staged<int64_t>(arena, Location::host, values.size(), kMostPinnedRows),
                            Staged<uint8_t>(arena, Location::host, nulls.size(), kMostPinnedRows)};
        });
    workspace.begin(Stage::transfer);
    cuda::read_attributes(
        workspace, lists_.view(), staged_places.fetch(workspace, places.data(), places.size()),
        std::ssize(places), staged_values.target(values.data()), staged_nulls.target(nulls.data()));
    workspace.finish();
    staged_values.deliver(workspace, values.data(), values.size());
    staged_nulls.deliver(workspace, nulls.data(), nulls.size());
    workspace.finish();
  }

  std::unique_ptr<Mask> make_mask(const AllowedRows& rows, Call& call) const override {
    auto mask = std::make_unique<IdMask>(gpu_.heap(), lists_);
    refresh_mask(*mask, rows, {}, call);
    return mask;
  }

  void refresh_mask(Mask& mask, const AllowedRows& rows, std::span<const uint32_t> changed,
                    Call& call) const override {
    Workspace workspace(gpu_, call);
    static_cast<IdMask&>(mask).refresh(workspace, lists_, rows, changed);
  }

  std::unique_ptr<Matches> match(const PredicateTable& table, const Mask* mask,
                                 Call& call) const override {
    return std::make_unique<GpuMatches>(gpu_, lists_, mask, known_, table, call);
  }

  void search(const Search& search, Call& call) const override {
    search_lists(gpu_, model_, SearchedLists::of(lists_, search.mask), search, call);
  }

  int32_t probed_lists(const Mask* mask) const override {
    return static_cast<int32_t>(SearchedLists::of(lists_, mask).statistics.probed_lists);
  }

  double seconds(const Search& search) const override {
    return search_seconds(gpu_, model_, SearchedLists::of(lists_, search.mask), search);
  }

  StoreMemory memory() const override {
    StoreMemory memory = lists_.memory();
    memory.gpu_model += model_.bytes();
    if (known_.first) memory.host += known_.first->bytes();
    return memory;
  }

 private:
  Gpu& gpu_;
  std::shared_ptr<const Model> host_model_;
  GpuModel model_;
  PagedLists lists_;
  KnownValues known_;
};

}  // namespace

std::unique_ptr<Store> create_gpu_store(Gpu& gpu, std::shared_ptr<const Model> model,
                                        const StoreOptions& options) {
  Call call;
  Workspace workspace(gpu, call);
  return std::make_unique<GpuStore>(workspace, std::move(model), options);
}

StoreMemory estimate_gpu_store(const Model& model, const StoreOptions& options, int64_t rows) {
  StoreMemory memory =
      PagedLists::estimate(model.lists(), GpuModel::page_layout(model, options), options, rows);
  memory.gpu_model += GpuModel::estimate(model);
  memory.host += AttributePages::estimate_bytes(model, std::min(options.attributes, 1), rows);
  return memory;
}

}  // namespace gpuann::cuda
