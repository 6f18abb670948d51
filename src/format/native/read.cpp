#include <string>
#include <utility>
#include <vector>

#include "src/format/native/body.hpp"
#include "src/format/rows.hpp"
#include "src/format/validate.hpp"

namespace gpuann::native {
namespace {

// Steps through the sections that this library knows, and over the optional ones of later ones.
class Sections {
 public:
  explicit Sections(Reader& in) : in_(in) { advance(); }

  bool at_end() const { return tag_.empty(); }
  uint64_t unread() const { return end_ > in_.position() ? end_ - in_.position() : 0; }

  void require(std::string_view tag) const {
    if (tag_ != tag) corrupt("section ", quoted_tag(tag), " is missing or out of order");
  }

  void advance() {
    if (in_.position() != end_) corrupt("section ", quoted_tag(tag_), " has the wrong length");
    while (in_.remaining() > 0) {
      tag_ = in_.tag();
      const auto length = in_.get<uint64_t>();
      in_.expect(length, 1, "a section");
      end_ = in_.position() + length;
      if (tag_ == kOptionsTag || tag_ == kModelTag || tag_ == kRowsTag) return;
      if (tag_[0] < 'a' || tag_[0] > 'z') {
        fail(GPUANN_UNAVAILABLE, "the index has a section ", quoted_tag(tag_),
             ", which needs a newer gpuann");
      }
      in_.skip(length, 1, "a section");
    }
    tag_.clear();
  }

 private:
  Reader& in_;
  std::string tag_;
  uint64_t end_ = 0;
};

int32_t read_checked(Reader& in, const char* what, int32_t low, int32_t high) {
  return checked(what, in.get<int32_t>(), low, high);
}

Settings read_settings(Reader& in) {
  Settings settings{};
  settings.struct_size = sizeof settings;
  for (const auto option : kSavedOptions) settings.*option = in.get<int32_t>();
  settings.expected_rows = in.get<int64_t>();
  settings.seed = in.get<uint64_t>();
  return settings;
}

std::vector<Transform> read_transforms(Reader& in) {
  std::vector<Transform> transforms(
      read_checked(in, "the number of transforms", 0, kMaxTransforms));
  for (Transform& transform : transforms) {
    transform.inputs = read_checked(in, "a transform's input dimension", 1, kMaxDimension);
    transform.outputs = read_checked(in, "a transform's output dimension", 1, kMaxDimension);
    const uint64_t outputs = transform.outputs;
    const bool has_matrix = in.flag("the flag for a matrix");
    const bool has_bias = in.flag("the flag for a bias");
    if (has_matrix) transform.matrix = in.array<float>(outputs * transform.inputs, "a matrix");
    if (has_bias) transform.bias = in.array<float>(outputs, "a bias");
  }
  return transforms;
}

Quantizer read_quantizer(Reader& in) {
  Quantizer quantizer;
  CodeShape& shape = quantizer.shape;
  quantizer.transforms = read_transforms(in);
  shape.dimension = read_checked(in, "the quantizer's dimension", 1, kMaxDimension);
  shape.subquantizers = read_checked(in, "the number of sub-quantizers", 1, shape.dimension);
  shape.bits = read_checked(in, "the number of bits", kMinBits, kMaxBits);
  quantizer.lists = read_checked(in, "the number of lists", 1, kMaxLists);
  quantizer.probes_by_product = in.flag("the flag for probing by product");
  quantizer.by_residual = in.flag("the flag for residuals");
  quantizer.centroids =
      in.array<float>(int64_t{quantizer.lists} * shape.dimension, "the centroids");
  quantizer.codebook = in.array<float>(
      int64_t{shape.subquantizers} * shape.codewords() * shape.width(), "the codebook");
  return quantizer;
}

std::shared_ptr<const Model> read_model(Reader& in, int32_t dimension) {
  auto model = std::make_shared<Model>();
  model->dimension = dimension;
  model->metric =
      static_cast<Metric>(read_checked(in, "the metric", GPUANN_METRIC_L2, GPUANN_METRIC_COSINE));
  model->vector_type =
      static_cast<VectorType>(read_checked(in, "the vector type", 0, GPUANN_TYPE_F16));
  model->transforms = read_transforms(in);
  if (in.flag("the flag for a quantizer")) model->quantizer = read_quantizer(in);
  check_model(*model);
  return model;
}

// The lists must fill the rest of the section exactly.
std::vector<uint64_t> read_list_sizes(Reader& in, const Sections& sections, const Model& model) {
  std::vector<uint64_t> sizes = in.array<uint64_t>(model.lists(), "the sizes of the lists");
  uint64_t unclaimed = sections.unread();
  for (const uint64_t size : sizes) {
    if (size > unclaimed / row_bytes(model)) {
      corrupt("a list claims ", size, " rows, and only ", unclaimed, " bytes remain");
    }
    unclaimed -= size * row_bytes(model);
  }
  if (unclaimed != 0) corrupt(unclaimed, " bytes of its rows belong to no list");
  return sizes;
}

void read_rows(Reader& in, const Settings& saved, const std::vector<uint64_t>& list_sizes,
               RowLoader& loader) {
  for (uint32_t list = 0; list < list_sizes.size(); ++list) {
    for (uint64_t slot = 0; slot < list_sizes[list]; ++slot) {
      const auto id = in.get<int64_t>();
      if (saved.id_storage == GPUANN_IDS_DEVICE_32 && id > UINT32_MAX) {
        corrupt("it was saved with 32-bit ids, and holds id ", id);
      }
      in.read(std::as_writable_bytes(loader.code()));
      in.read(std::as_writable_bytes(loader.vector()));
      loader.add(list, id);
    }
  }
}

}  // namespace

std::unique_ptr<Index> read_body(Reader& in, std::shared_ptr<Context> context,
                                 const gpuann_index_options& overrides, Call& call) {
  Sections sections(in);
  sections.require(kOptionsTag);
  const int32_t dimension = read_checked(in, "the dimension", 1, kMaxDimension);
  const Settings settings = read_settings(in);
  sections.advance();
  if (sections.at_end()) {
    return std::make_unique<Index>(std::move(context), dimension, settings, overrides, nullptr);
  }

  sections.require(kModelTag);
  const std::shared_ptr<const Model> model = read_model(in, dimension);
  sections.advance();

  sections.require(kRowsTag);
  const std::vector<uint64_t> list_sizes = read_list_sizes(in, sections, *model);
  auto index = std::make_unique<Index>(std::move(context), dimension, settings, overrides, model);
  RowLoader loader(*index, *model, sections.unread() / row_bytes(*model), call);
  read_rows(in, settings, list_sizes, loader);
  sections.advance();
  if (!sections.at_end()) corrupt("a section is repeated after the rows");
  return index;
}

}  // namespace gpuann::native
