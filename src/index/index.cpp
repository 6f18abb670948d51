#include "src/index/index.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "src/base/error.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/index/training.hpp"
#include "src/lists/reading.hpp"

namespace gpuann {
namespace {

constexpr int64_t kIdsBetweenReports = 1 << 16;

// Lets the brief readers that wait go first, and has the lock back however it ends.
class Pause {
 public:
  explicit Pause(FairMutex& held) : mutex_(held) { mutex_.unlock(); }
  ~Pause() { mutex_.lock(); }
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;

 private:
  FairMutex& mutex_;
};

std::span<const uint8_t> required_bytes(const char* name, const uint8_t* data, size_t size) {
  if (data == nullptr && size > 0) refuse(name, " is NULL, but must hold ", size, " bytes");
  return {data, size};
}

void check_fingerprint(const InvertedLists& invlists, std::optional<uint64_t> fingerprint) {
  if (!fingerprint || fingerprint == invlists.fingerprint()) return;
  refuse("the rows were encoded under another model: its fingerprint is ", *fingerprint,
         ", and the index's is ", invlists.fingerprint());
}

// ---- Reading

constexpr int64_t kFloatsInPiece = 1 << 20;

template <class Element>
std::span<Element> optional_buffer(Element* data, size_t size) {
  return {data, data != nullptr ? size : 0};
}

}  // namespace

Index::Index(std::shared_ptr<Context> context, int32_t dimension,
             const gpuann_index_options& options)
    : Index(std::move(context), dimension, new_settings(dimension, options), nullptr) {}

Index::Index(std::shared_ptr<Context> context, int32_t dimension, const Settings& settings,
             std::shared_ptr<const Model> model)
    : context_(std::move(context)),
      dimension_(dimension),
      attributes_(settings.attributes),
      settings_(settings) {
  if (!model && stores_vectors(settings_)) {
    model = std::make_shared<const Model>(untrained_model(dimension_, settings_));
  }
  if (model)
    invlists_ = std::make_unique<InvertedLists>(*context_, std::move(model), layout_of(settings_));
}

Index::Exclusion Index::exclude_readers(const Call& call) {
  Exclusion exclusion;
  exclusion.of_long_reads = long_reads_.write(call);
  exclusion.of_all_reads = mutex_.write(call);
  return exclusion;
}

bool Index::trained() const { return is_flat(settings_) || (invlists_ && invlists_->model()->ivf); }

InvertedLists& Index::invlists_for_rows() const {
  if (!invlists_) {
    refuse(
        "the index is not trained: call gpuann_index_train before adding rows, or create it "
        "with refine on");
  }
  return *invlists_;
}

void Index::train(const Rows& rows, Call& call) {
  const auto turn = writers_.write(call);
  // Every row is checked, which for too many would take minutes before adding them is refused.
  const int64_t most = kMaxRows / (settings_.second_list == GPUANN_ON ? 2 : 1) *
                       (layout_of(settings_).sharded ? context_->device_count() : 1);
  if (rows.count > most)
    refuse("count is ", rows.count, ", but the index holds at most ", most, " rows");
  if (is_flat(settings_)) {
    const bool normalise = traits_of(metric_of(settings_)).normalises;
    if (rows.count > 0) context_->device(0).sample(rows, normalise, {}, call);
    return;
  }
  if (invlists_ && invlists_->rows() > 0) {
    refuse("the index has ", invlists_->rows(),
           " rows, but must be empty to be trained; "
           "gpuann_index_retrain trains it from its stored vectors");
  }
  const Settings wanted = without_choices(settings_);
  codec_kind_of(wanted).check_trainable(dimension_, wanted, "count is ", rows.count);
  const Settings chosen = settings_for_training(wanted, rows.count, context_->has_gpus());
  replace_invlists(train_invlists(*context_, chosen, rows, call), chosen, call);
}

void Index::retrain(const gpuann_index_options& overrides, Call& call) {
  const auto turn = writers_.write(call);
  if (is_flat(settings_)) return;
  if (!stores_vectors(settings_)) {
    refuse("the index stores no vectors to be trained from; create it with refine on");
  }
  const Settings wanted = settings_for_retraining(dimension_, settings_, trained(), overrides);
  codec_kind_of(wanted).check_trainable(dimension_, wanted, "the number of rows is ",
                                        invlists_->rows());
  const Settings chosen = settings_for_training(wanted, invlists_->rows(), context_->has_gpus());
  replace_invlists(retrain_invlists(*invlists_, chosen, call), chosen, call);
}

void Index::set_search_defaults(const gpuann_search_options& options, const Call& call) {
  const auto turn = writers_.write(call);
  const Settings changed = with_search_defaults(settings_, options);
  const Exclusion alone = exclude_readers(call);
  settings_ = changed;
}

// The old lists are freed after the lock, so that searches do not wait for that.
void Index::replace_invlists(std::unique_ptr<InvertedLists> invlists, Settings settings,
                             const Call& call) {
  codec_kind_of(settings).note_choices(*invlists->model()->codec, settings);
  if (invlists_) invlists->continue_ids_of(*invlists_);
  const Exclusion alone = exclude_readers(call);
  std::swap(invlists_, invlists);
  settings_ = settings;
}

int64_t Index::add(const Rows& rows, const int64_t* ids, const AttributeInput& attributes,
                   KnownIds known, Call& call) {
  const auto turn = writers_.write(call);
  check_room(invlists_for_rows(), rows.count);
  if (rows.count == 0) return 0;
  std::vector<int64_t> buffer;
  return insert(rows, new_ids(ids, rows.count, buffer, call), attributes, known, call);
}

// Checking the rows is a third of the work, so concurrent callers do it before they take turns.
int64_t Index::add(const EncodedInput& input, const int64_t* ids, const AttributeInput& attributes,
                   KnownIds known, Call& call) {
  std::vector<int64_t> buffer;
  std::optional<View> view(std::in_place, *this, call);
  check_fingerprint(invlists_for_rows(), input.fingerprint);
  check_room(*invlists_, input.count);
  if (input.count == 0) return 0;
  const std::shared_ptr<const Model> model = invlists_->model();
  NewIds given = new_ids(ids, input.count, buffer, call);
  view.reset();

  const auto checked_for = [&](const Model& held) {
    const auto count = static_cast<size_t>(input.count);
    const EncodedRows rows{{input.lists, count},
                           required_bytes("codes", input.codes, count * held.code_bytes()),
                           required_bytes("stored", input.vectors, count * held.vector_bytes())};
    check_encoded_rows(held, rows, given.of({0, input.count}, buffer), call);
    return rows;
  };
  EncodedRows rows = checked_for(*model);

  const auto turn = writers_.write(call);
  check_fingerprint(*invlists_, input.fingerprint);
  check_room(*invlists_, input.count);
  if (ids == nullptr) given = new_ids(nullptr, input.count, buffer, call);
  if (invlists_->model() != model) rows = checked_for(*invlists_->model());
  return insert(rows, given, attributes, known, call);
}

NewIds Index::new_ids(const int64_t* ids, int64_t count, std::vector<int64_t>& buffer,
                      Call& call) const {
  if (ids == nullptr) return {invlists_->largest_id(), count};
  return {context_->ids_on_host(ids, count, buffer, call), GPUANN_INVALID_ARGUMENT};
}

int64_t Index::insert(const NewRows& rows, const NewIds& ids, const AttributeInput& input,
                      KnownIds known, Call& call) {
  constexpr const char* kTask = "adding";
  const bool keeps = attributes_ != 0 && input.values == nullptr && known == KnownIds::replace;
  std::vector<int64_t> buffer;
  const HostAttributes attributes =
      keeps ? read_attributes(invlists_.get(), {invlists_.get(), ids.of({0, ids.count()}, buffer)},
                              attributes_, call)
            : download_attributes(*context_, input, ids.count(), attributes_, call);
  call.report(kTask, 0, ids.count());
  const Exclusion alone = exclude_readers(call);
  return insert_rows(*invlists_, rows, ids, attributes.view(), known, call, [&](int64_t done) {
    std::optional<Pause> pause;
    if (done < ids.count()) pause.emplace(mutex_);
    call.report(kTask, done, ids.count());
  });
}

int64_t Index::remove(const int64_t* ids, int64_t count, Call& call) {
  const auto turn = writers_.write(call);
  if (!invlists_ || count == 0) return 0;
  std::vector<int64_t> buffer;
  const std::span<const int64_t> given = context_->ids_on_host(ids, count, buffer, call);

  const Exclusion alone = exclude_readers(call);
  Transaction transaction(*invlists_);
  for_each_piece(count, kIdsBetweenReports, [&](Piece piece) {
    transaction.remove(given.subspan(piece.start, piece.count));
    call.report("removing", piece.end(), count);
  });
  return transaction.commit(call);
}

void Index::set_attributes(const int64_t* ids, int64_t count, const AttributeInput& input,
                           uint8_t which, uint8_t* found, Call& call) {
  const auto turn = writers_.write(call);
  if (count == 0) return;
  std::vector<int64_t> buffer;
  const HostAttributes given = download_attributes(*context_, input, count, attributes_, call);
  const FoundRows rows(invlists_.get(), context_->ids_on_host(ids, count, buffer, call));
  rows.report(*context_, found, call);
  if (rows.locations.empty()) return;
  const AttributeChange change(*invlists_, rows, given.view(), which, call);
  call.report("setting attributes", count, count);

  const Exclusion alone = exclude_readers(call);
  Transaction(*invlists_).set_attributes(change.rows, change.attributes.view(), call);
}

void Index::plan_for(int64_t rows) {
  const std::scoped_lock turn(writers_);
  check_room(invlists_for_rows(), rows - invlists_->rows());
  invlists_->plan_for(rows);
}

void Index::add_saved(const EncodedRows& rows, std::span<const int64_t> ids,
                      const Attributes& attributes, Call& call) {
  const auto turn = writers_.write(call);
  check_room(invlists_for_rows(), std::ssize(ids));
  if (ids.empty()) return;
  const NewIds saved_ids(ids, GPUANN_CORRUPT_DATA);
  check_encoded_rows(*invlists_->model(), rows, ids, call);
  check_saved_attributes(attributes, ids, attributes_);
  const Exclusion alone = exclude_readers(call);
  insert_rows(*invlists_, rows, saved_ids, attributes, KnownIds::refuse, call);
}

std::unique_ptr<Index> Index::copy(std::shared_ptr<Context> context,
                                   const gpuann_index_options& overrides, Call& call) const {
  const View from(*this, call, Reading::lengthy);
  Settings settings = settings_;
  std::shared_ptr<const Model> model = invlists_ ? invlists_->model() : nullptr;
  const bool drops_vectors = overrides.refine == GPUANN_OFF && model && model->ivf;
  if (drops_vectors) {
    settings.refine = GPUANN_OFF;
    settings.rerank = std::min(settings.rerank, 0);
    auto codes_alone = std::make_shared<Model>(*model);
    codes_alone->vector_type = VectorType::none;
    model = std::move(codes_alone);
  }
  auto to = std::make_unique<Index>(std::move(context), dimension_,
                                    with_overrides(settings, overrides), model);
  if (!invlists_) return to;
  if (labels_) to->labels_ = labels_->copy(*to->context_);
  to->plan_for(from.rows());
  read_all_rows(*invlists_, call, [&](Piece piece, const HostRows& rows) {
    const NewIds ids(rows.ids, GPUANN_INTERNAL);
    EncodedRows encoded = rows.encoded();
    if (drops_vectors) encoded.vectors = {};
    insert_rows(*to->invlists_, encoded, ids, rows.attributes.view(), KnownIds::refuse, call);
    call.report("copying", piece.end(), from.rows());
  });
  return to;
}

// ---- Reading

gpuann_index_info View::describe() const {
  gpuann_index_info info{};
  info.dimension = dimension();
  info.trained = trained() ? 1 : 0;
  if (!is_flat(settings())) {
    info.code_bytes = codec_kind_of(settings()).code_bytes(settings());
    if (settings().second_list != GPUANN_OFF) info.code_bytes = 0;
    if (trained()) info.code_bytes = invlists()->model()->code_bytes();
    info.min_training_rows = codec_kind_of(settings()).min_training_rows(settings());
  }
  if (invlists() != nullptr) {
    invlists()->describe(info);
  } else {
    info.model_fingerprint = untrained_model(dimension(), settings()).fingerprint();
    info.drift = 1;
  }
  info.training_due = is_training_due(settings(), trained(), rows(), info.drift) ? 1 : 0;
  return info;
}

void View::read(const int64_t* ids, int64_t count, float* vectors, uint8_t* found,
                Call& call) const {
  if (count == 0) return;
  std::vector<int64_t> buffer;
  Context& home = *context();
  const std::span<const int64_t> wanted = home.ids_on_host(ids, count, buffer, call);
  for_each_piece(count, ceil_div(kFloatsInPiece, dimension()), [&](Piece piece) {
    std::vector<float> out(piece.count * dimension());
    std::vector<uint8_t> present(piece.count);
    if (invlists() != nullptr)
      read_vectors(*invlists(), rows_of(wanted, piece), out, present, call);
    if (found != nullptr) {
      home.upload(found + piece.start, present.data(), present.size(), call);
    } else if (const auto absent = std::ranges::find(present, 0); absent != present.end()) {
      refuse("id ", wanted[piece.start + (absent - present.begin())], " is not in the index");
    }
    home.upload(vectors + piece.start * dimension(), out.data(), out.size() * sizeof(float), call);
    call.report("reading", piece.end(), count);
  });
}

void View::read_attributes(const int64_t* ids, int64_t count, int64_t* values, uint8_t* nulls,
                           uint8_t* found, Call& call) const {
  if (count == 0) return;
  std::vector<int64_t> buffer;
  Context& home = *context();
  const std::span<const int64_t> wanted = home.ids_on_host(ids, count, buffer, call);
  const int32_t width = index_.attributes_;
  for_each_piece(count, kIdsBetweenReports, [&](Piece piece) {
    const FoundRows rows(invlists(), rows_of(wanted, piece));
    rows.report(home, found != nullptr ? found + piece.start : nullptr, call);
    const HostAttributes out = gpuann::read_attributes(invlists(), rows, width, call);
    home.upload(values + piece.start * width, out.values.data(), std::span(out.values).size_bytes(),
                call);
    if (nulls != nullptr) home.upload(nulls + piece.start, out.nulls.data(), piece.count, call);
    call.report("reading", piece.end(), count);
  });
}

void View::encode(const Rows& rows, uint32_t* lists, uint8_t* codes, uint8_t* stored,
                  Call& call) const {
  const InvertedLists& invlists = index_.invlists_for_rows();
  const Model& model = *invlists.model();
  const auto count = static_cast<size_t>(rows.count);
  invlists.encode(rows,
                  {.lists = optional_buffer(lists, count),
                   .codes = optional_buffer(codes, count * model.code_bytes()),
                   .vectors = optional_buffer(stored, count * model.vector_bytes())},
                  call);
}

}  // namespace gpuann
