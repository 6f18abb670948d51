#include "cuda/model/gpu_model.hpp"

#include <span>

#include "cuda/codec/pq/pq_codec.hpp"
#include "cuda/pages/row_io.hpp"
#include "src/codec/pq/product_quantizer.hpp"

namespace gpuann::cuda {
namespace {

// The one place that lists the kinds of code.
const CodecKind& kind_of(const Model& model) {
  if (dynamic_cast<const ProductQuantizer*>(model.codec.get()) != nullptr) return kPqCodec;
  fail(GPUANN_INTERNAL, "the CUDA back end does not know this kind of code");
}

}  // namespace

GpuModel::GpuModel(const Workspace& workspace, const Model& model, const StoreOptions& options)
    : host(model),
      to_stored(workspace, model.transforms),
      to_coded(workspace,
               model.ivf ? std::span(model.ivf->transforms) : std::span<const Transform>()) {
  if (!model.ivf) return;
  codec = kind_of(model).make(workspace, model, ivf.emplace(workspace, *model.ivf), options);
}

size_t GpuModel::bytes() const {
  return to_stored.bytes() + to_coded.bytes() + (ivf ? ivf->bytes() + codec->bytes() : 0);
}

size_t GpuModel::estimate(const Model& model) {
  if (!model.ivf) return 0;
  const size_t centroids = Centroids::bytes_for(model.lists(), model.ivf->dimension);
  return centroids * (model.ivf->probes_by_product ? 2 : 1) + kind_of(model).estimate_bytes(model);
}

PageLayout GpuModel::page_layout(const Model& model, const StoreOptions& options) {
  const int terms = model.ivf ? kind_of(model).row_terms(model, options) : 0;
  return {.code_words = ceil_div(model.code_bytes(), 4),
          .has_term = {terms > 0, terms > 1},
          .id_bytes = options.ids == IdStorage::device32 ? 4 : 8,
          .vector_bytes = static_cast<int>(model.vector_bytes()),
          .vector_dimension = model.stored_dimension(),
          .half_vectors = model.vector_type == VectorType::f16};
}

RowPreparer::RowPreparer(Arena& arena, const GpuModel& model, const Rows& like, Location location,
                         size_t most)
    : model_(&model),
      converter_(arena, like, location, most, model.host.ivf && model.host.ivf->is_optimistic()),
      to_stored_(model.to_stored.take_scratch(arena, most)),
      to_coded_(model.to_coded.take_scratch(arena, most)) {}

RowPreparer::Prepared RowPreparer::prepare(const Workspace& workspace, const Rows& rows) const {
  const auto count = static_cast<int>(rows.count);
  const auto transformed = [&](const Transforms& chain, const Transforms::Scratch& scratch,
                               float* input) {
    float* const output = chain.apply(workspace, scratch, input, count);
    if (chain.may_lengthen()) converter_.check_again(workspace, output, count, chain.outputs());
    return output;
  };
  float* const given =
      converter_.convert(workspace, rows, traits_of(model_->host.metric).normalises);
  float* const stored = transformed(model_->to_stored, to_stored_, given);
  if (!model_->ivf) return {stored, nullptr, nullptr};
  return {stored, transformed(model_->to_coded, to_coded_, stored), converter_.lengths()};
}

Encoder::Encoder(Arena& arena, const Gpu& gpu, const GpuModel& model, const Rows& like,
                 Location location, size_t most)
    : model_(&model), preparer_(arena, model, like, location, most) {
  if (model.host.vector_type == VectorType::f16) {
    half_vectors_ = arena.take<uint8_t>(most * model.host.vector_bytes());
  }
  if (!model.ivf) return;
  assigner_.emplace(arena, gpu, model.ivf->for_assigning(), most);
  codec_scratch_ = arena.take<uint8_t>(most * model.codec->encode_scratch_bytes());
  codes_ = arena.take<uint8_t>(most * model.host.code_bytes());
}

Encoder::Encoded Encoder::encode(Workspace& workspace, const Rows& rows, uint32_t* lists) const {
  workspace.begin(Stage::transfer);
  const auto [stored, coded, lengths] = preparer_.prepare(workspace, rows);
  workspace.begin(Stage::encode);
  if (const std::optional<GpuIvf>& ivf = model_->ivf) {
    const uint32_t* nearest =
        assigner_->assign(workspace, ivf->for_assigning(), coded, static_cast<int>(rows.count));
    workspace.copy(lists, nearest, rows.count * sizeof(uint32_t));
    model_->codec->encode(workspace, {coded, rows.count, ivf->origins(), nearest}, codec_scratch_,
                          codes_);
  }
  if (half_vectors_ == nullptr) return {codes_, reinterpret_cast<const uint8_t*>(stored)};
  pack_half_vectors(workspace, model_->host, stored, rows.count, half_vectors_);
  return {codes_, half_vectors_};
}

}  // namespace gpuann::cuda
