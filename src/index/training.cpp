#include "src/index/training.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "src/base/call.hpp"
#include "src/base/error.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/ivf/drift.hpp"
#include "src/lists/reading.hpp"
#include "src/lists/transaction.hpp"

namespace gpuann {
namespace {

// The default lists double when the rows grow by this factor. So all the retraining in an index's
// life costs about a third more than the last.
constexpr int64_t kOutgrowingFactor = 4;

TrainParams train_params(int32_t dimension, const Settings& chosen) {
  return {dimension, metric_of(chosen), chosen.lists, chosen.seed, chosen.expected_rows};
}

void append_vectors(const Model& model, const HostRows& rows, std::vector<float>& vectors) {
  for (int64_t row = 0; row < std::ssize(rows.ids); ++row) {
    vectors.resize(vectors.size() + model.dimension);
    decode_row(model, rows.encoded(), row, std::span(vectors).last(model.dimension));
  }
}

Rows as_rows(const std::vector<float>& vectors, int32_t dimension) {
  return {vectors.data(), ElementType::f32, dimension, std::ssize(vectors) / dimension};
}

std::shared_ptr<Model> train_model(Context& context, const Settings& chosen, const Rows& rows,
                                   Call& call) {
  auto model = std::make_shared<Model>(untrained_model(rows.dimension, chosen));
  const TrainParams params = train_params(rows.dimension, chosen);
  TrainingSample sample = draw_sample(context, rows, params, call);
  Ivf& ivf = model->ivf.emplace(train_ivf(sample, params, call));
  ivf.spills = spills(chosen);
  model->codec = codec_kind_of(chosen).train(context, params, chosen, std::move(sample), ivf, call);
  return model;
}

std::shared_ptr<Model> train_on_sample(const InvertedLists& old, const Settings& chosen,
                                       Call& call) {
  const Model& model = *old.model();
  const int64_t count = sample_size(train_params(model.dimension, chosen), old.rows());
  const Charge charge(old.context().host_meter(), count * model.dimension * sizeof(float));
  std::vector<float> sample;
  sample.reserve(count * model.dimension);

  const std::vector<Location> locations = RowOrder(old).draw(count, chosen.seed);
  HostRows rows;
  for_each_piece(count, piece_rows(model), [&](Piece piece) {
    rows.read(old, rows_of(std::span(locations), piece), call);
    append_vectors(model, rows, sample);
  });
  return train_model(old.context(), chosen, as_rows(sample, model.dimension), call);
}

}  // namespace

std::unique_ptr<InvertedLists> train_invlists(Context& context, const Settings& chosen,
                                              const Rows& rows, Call& call) {
  return std::make_unique<InvertedLists>(context, train_model(context, chosen, rows, call),
                                         layout_of(chosen));
}

// The stored bytes are carried over as they are, so that no rounding builds up.
std::unique_ptr<InvertedLists> retrain_invlists(const InvertedLists& old, const Settings& chosen,
                                                Call& call) {
  const Model& model = *old.model();
  if (!model.transforms.empty()) {
    fail(GPUANN_UNAVAILABLE, "the index cannot be retrained: it stores its vectors transformed");
  }
  const std::shared_ptr<Model> trained = train_on_sample(old, chosen, call);
  auto invlists = std::make_unique<InvertedLists>(old.context(), trained, layout_of(chosen));
  check_room(*invlists, old.rows());
  invlists->plan_for(old.rows());
  std::vector<float> vectors;
  read_all_rows(old, call, [&](Piece piece, HostRows& rows) {
    vectors.clear();
    append_vectors(model, rows, vectors);
    rows.codes.resize(piece.count * invlists->model()->code_bytes());
    QuietCall quiet(call);
    invlists->encode(as_rows(vectors, model.dimension), {.lists = rows.lists, .codes = rows.codes},
                     quiet);
    insert_rows(*invlists, rows.encoded(), NewIds(rows.ids, GPUANN_INTERNAL),
                rows.attributes.view(), KnownIds::refuse, call);
    call.report("encoding", piece.end(), old.rows());
  });

  // No training could suit these rows better, so they have no drift, whatever the sample showed.
  Ivf::Baseline& baseline = trained->ivf->baseline;
  baseline.imbalance = std::max(baseline.imbalance, imbalance_of(*invlists));
  baseline.error = std::max(baseline.error, sampled_error(*invlists, call));
  return invlists;
}

bool is_training_due(const Settings& settings, bool trained, int64_t rows, double drift) {
  if (is_flat(settings)) return false;
  if (rows < std::max(kMostExactRows, codec_kind_of(settings).min_training_rows(settings)))
    return false;
  if (!trained || drift >= kDriftForTraining) return true;

  // A Faiss file does not say what its model was sized for.
  const int64_t lists = settings.lists;
  const int64_t sized_for = settings.expected_rows != 0 ? settings.expected_rows : lists * lists;
  return rows / kOutgrowingFactor >= sized_for;
}

gpuann_memory_estimate estimate_memory(Context& context, int32_t dimension,
                                       const gpuann_index_options& options, int64_t rows) {
  const Settings settings = resolve_settings(dimension, options);
  const Layout layout = layout_of(settings);
  const int64_t most = kMaxRows * (layout.sharded ? context.device_count() : 1);
  check_range("rows", rows, 0, most);

  Model shapes = untrained_model(dimension, settings);
  CodecMemory memory;
  if (!is_flat(settings)) {
    const Settings chosen = settings_for_training(settings, rows, context.has_gpus());
    const TrainParams params = train_params(dimension, chosen);
    const int64_t points = sample_size(params, rows);
    shapes.ivf = untrained_ivf(params);
    shapes.ivf->spills = spills(chosen);
    check_range("rows", rows, 0, most / shapes.copies());
    shapes.codec = codec_kind_of(chosen).untrained(dimension, chosen);
    memory = codec_kind_of(chosen).estimate(params, chosen, points);
    memory.training += ivf_training_bytes(params, points);
  }
  gpuann_memory_estimate estimate = InvertedLists::estimate(context, shapes, layout, rows);
  estimate.host_bytes += memory.transforms;
  if (context.has_gpus()) estimate.gpu_bytes += memory.transforms;
  estimate.training_bytes = memory.training;
  estimate.scratch_bytes = context.device(0).memory().scratch_cap;
  return estimate;
}

}  // namespace gpuann
