#include "cuda/model/gpu_model.hpp"

#include <array>
#include <span>

#include "cuda/codec/pq/pq_codec.hpp"
#include "cuda/codec/scalar/scalar_codec.hpp"
#include "cuda/pages/row_io.hpp"
#include "src/codec/pq/product_quantizer.hpp"
#include "src/codec/scalar/scalar_quantizer.hpp"

namespace gpuann::cuda {
namespace {

// The one place that lists the kinds of code.
const CodecKind& kind_of(const Model& model) {
  if (dynamic_cast<const ProductQuantizer*>(model.codec.get()) != nullptr) return kPqCodec;
  if (dynamic_cast<const ScalarQuantizer*>(model.codec.get()) != nullptr) return kScalarCodec;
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
  if (model.vector_type == VectorType::none) return;
  const BlindSpots on_host(model);
  blind_rule = on_host.rule;
  blind_spots = workspace.upload<float>(on_host.vectors);
  if (blind_rule.heeds_lengths()) longest_square = workspace.upload<float>(std::array{0.0F});
}

size_t GpuModel::bytes() const {
  return to_stored.bytes() + to_coded.bytes() + blind_spots.bytes() + longest_square.bytes() +
         (ivf ? ivf->bytes() + codec->bytes() : 0);
}

size_t GpuModel::estimate(const Model& model) {
  if (!model.ivf) return 0;
  const size_t centroids = Centroids::bytes_for(model.lists(), model.ivf->dimension);
  return centroids * (model.ivf->probes_by_product ? 2 : 1) + kind_of(model).estimate_bytes(model) +
         BlindSpots::most_bytes(model);
}

PageLayout GpuModel::page_layout(const Model& model, const StoreOptions& options) {
  const int terms = model.ivf ? kind_of(model).row_terms(model, options) : 0;
  return {.code_words = ceil_div(model.copy_bytes(), 4),
          .has_term = {terms > 0, terms > 1},
          .id_bytes = options.ids == IdStorage::device32 ? 4 : 8,
          .vector_bytes = static_cast<int>(model.vector_bytes()),
          .vector_dimension = model.stored_dimension(),
          .vector_type = model.vector_type,
          .copies = model.copies(),
          .attribute_words = PageLayout::words_for(options.attributes)};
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
  if (model.host.vector_type == VectorType::f16 || model.host.vector_type == VectorType::i8) {
    packed_vectors_ = arena.take<uint8_t>(most * model.host.vector_bytes());
  }
  if (!model.ivf) return;
  assigner_.emplace(arena, gpu, model.ivf->for_assigning(), most);
  codes_ = arena.take<uint8_t>(most * model.host.code_bytes());
  size_t at_a_time = most;
  if (model.host.copies() == 2) {
    copies_ = arena.take<uint8_t>(2 * most * model.host.copy_bytes());
    if (second_lists_.emplace(arena, gpu, model.ivf->for_assigning(), most).is_for_few())
      at_a_time *= 2;
  }
  codec_scratch_ = arena.take<uint8_t>(model.codec->encode_scratch_bytes(at_a_time));
}

Encoder::Encoded Encoder::encode(Workspace& workspace, const Rows& rows, uint32_t* lists) const {
  workspace.begin(Stage::transfer);
  const auto [stored, coded, lengths] = preparer_.prepare(workspace, rows);
  workspace.begin(Stage::encode);
  if (const std::optional<GpuIvf>& ivf = model_->ivf) {
    const auto count = static_cast<int>(rows.count);
    const CentroidView& centroids = ivf->for_assigning();
    const auto encode_in = [&, vectors = coded](const uint32_t* own, uint8_t* codes) {
      model_->codec->encode(workspace, {vectors, count, ivf->origins(), own}, codec_scratch_,
                            codes);
      return EncodedCopy{own, codes};
    };
    const int copy_bytes = model_->host.copy_bytes();
    if (second_lists_ && second_lists_->is_for_few()) {
      const Residuals both =
          second_lists_->choose_both(workspace, centroids, {coded, count, ivf->origins()});
      model_->codec->encode(workspace, both, codec_scratch_, copies_);
      join_copies(workspace, copy_bytes, count, {both.lists, copies_},
                  {both.lists + count, copies_ + rows.count * copy_bytes}, lists, codes_);
    } else if (second_lists_) {
      const uint32_t* const nearest = assigner_->assign(workspace, centroids, coded, count);
      const uint32_t* const second =
          second_lists_->choose(workspace, centroids, coded, count, nearest);
      join_copies(workspace, copy_bytes, count, encode_in(nearest, copies_),
                  encode_in(second, copies_ + rows.count * copy_bytes), lists, codes_);
    } else {
      const uint32_t* const nearest = assigner_->assign(workspace, centroids, coded, count);
      workspace.copy(lists, nearest, count * sizeof(uint32_t));
      encode_in(nearest, codes_);
    }
  }
  if (packed_vectors_ == nullptr) return {codes_, reinterpret_cast<const uint8_t*>(stored)};
  pack_vectors(workspace, model_->host, stored, rows.count, packed_vectors_);
  return {codes_, packed_vectors_};
}

}  // namespace gpuann::cuda
