#include "cuda/model/row_preparer.hpp"

namespace gpuann::cuda {

RowPreparer::RowPreparer(Arena& arena, const GpuModel& model, const Rows& like, Location location,
                         size_t most)
    : model_(&model),
      converter_(arena, like, location, most),
      to_stored_(model.transforms.take_scratch(arena, most)) {
  if (model.quantizer) to_coded_ = model.quantizer->transforms.take_scratch(arena, most);
}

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
  float* const stored = transformed(model_->transforms, to_stored_, given);
  if (!model_->quantizer) return {stored, nullptr};
  return {stored, transformed(model_->quantizer->transforms, to_coded_, stored)};
}

}  // namespace gpuann::cuda
