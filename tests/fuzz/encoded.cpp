// Fuzzes the adding of encoded rows. Random bytes are no row, so an input changes a good one. Its
// first byte picks the model. Then each six are a place in the row, as a uint16, and four bytes to
// put there. A row is its list, its code, its stored vector, its attribute and its byte of nulls.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

#include "tests/fuzz/loading.hpp"

namespace gpuann::fuzz {
namespace {

constexpr int32_t kDimension = 35;  // more than one group of a scalar code's fields, and odd
constexpr int64_t kRows = 64;

struct Shape {
  int32_t kind, metric, bits, components, second_list, refine, vector_type;
};

constexpr Shape kShapes[] = {
    {GPUANN_KIND_AUTO, GPUANN_METRIC_L2, 0, 0, 0, 0, 0},
    {GPUANN_KIND_AUTO, GPUANN_METRIC_COSINE, 0, 0, 0, 0, GPUANN_TYPE_I8},
    {GPUANN_KIND_AUTO, GPUANN_METRIC_INNER_PRODUCT, 0, 0, 0, 0, GPUANN_TYPE_F16},
    {GPUANN_KIND_IVF_SCALAR, GPUANN_METRIC_L2, 1, 33, GPUANN_OFF, GPUANN_OFF, 0},
    {GPUANN_KIND_IVF_SCALAR, GPUANN_METRIC_L2, 8, 5, GPUANN_ON, GPUANN_OFF, 0},
    {GPUANN_KIND_IVF_SCALAR, GPUANN_METRIC_COSINE, 3, 35, GPUANN_ON, GPUANN_OFF, 0},
    {GPUANN_KIND_IVF_SCALAR, GPUANN_METRIC_INNER_PRODUCT, 4, 16, GPUANN_OFF, GPUANN_OFF, 0},
    {GPUANN_KIND_IVF_PQ, GPUANN_METRIC_L2, 5, 0, GPUANN_ON, GPUANN_ON, GPUANN_TYPE_I8},
};

gpuann_index_info info_of(const Index& index) {
  gpuann_index_info info{};
  info.struct_size = sizeof(info);
  require(gpuann_index_get_info(index.get(), &info, nullptr, &error) == GPUANN_OK, "it has info");
  return info;
}

Index create(const Shape& shape) {
  gpuann_index_options options{};
  options.struct_size = sizeof(options);
  options.kind = shape.kind;
  options.metric = shape.metric;
  options.lists = 3;
  options.bits = shape.bits;
  options.components = shape.components;
  options.second_list = shape.second_list;
  options.refine = shape.refine;
  options.vector_type = shape.vector_type;
  options.attributes = 1;
  gpuann_index* index = nullptr;
  require(gpuann_index_create(the_context(), kDimension, &options, &index, &error) == GPUANN_OK,
          "the options are good");
  return {index, gpuann_index_destroy};
}

// A trained index of two rows, and a third that it has encoded.
struct Model {
  explicit Model(const Shape& shape) : index(create(shape)) {
    std::vector<float> vectors(kRows * kDimension);
    std::ranges::generate(vectors, [random = std::minstd_rand(1)]() mutable {
      return std::normal_distribution<float>()(random);
    });
    require(gpuann_index_train(index.get(), vectors.data(), GPUANN_TYPE_F32, kRows, nullptr,
                               &error) == GPUANN_OK &&
                gpuann_index_add(index.get(), &vectors[kDimension], GPUANN_TYPE_F32, 2, nullptr,
                                 nullptr, &error) == GPUANN_OK,
            "it can be built");
    info = info_of(index);
    uint32_t list = 0;
    row.resize(sizeof list + info.code_bytes + info.vector_bytes + sizeof(int64_t) + 1);
    uint8_t* code = &row[sizeof list];
    require(gpuann_index_encode(index.get(), vectors.data(), GPUANN_TYPE_F32, 1, &list, code,
                                code + info.code_bytes, nullptr, &error) == GPUANN_OK,
            "it can encode");
    std::memcpy(row.data(), &list, sizeof list);
  }

  Index index;
  gpuann_index_info info{};
  std::vector<uint8_t> row;
};

// Of the exact size, so that the sanitizer sees a read past the end.
template <class Element>
std::vector<Element> take(std::span<const uint8_t>& bytes, size_t count) {
  std::vector<Element> taken(count);
  if (count > 0) std::memcpy(taken.data(), bytes.data(), count * sizeof(Element));
  bytes = bytes.subspan(count * sizeof(Element));
  return taken;
}

gpuann_status add(const Index& index, const gpuann_index_info& info, std::span<const uint8_t> row) {
  const auto list = take<uint32_t>(row, 1);
  const auto code = take<uint8_t>(row, info.code_bytes);
  const auto stored = take<uint8_t>(row, info.vector_bytes);
  const auto value = take<int64_t>(row, 1);
  return gpuann_index_add_encoded_checked(index.get(), info.model_fingerprint, list.data(),
                                          code.data(), stored.data(), 1, nullptr, value.data(),
                                          row.data(), GPUANN_OFF, nullptr, nullptr, &error);
}

void run(std::span<const uint8_t> input) {
  constexpr size_t kPatchBytes = 4;
  static const std::vector<Model> models(std::begin(kShapes), std::end(kShapes));
  const Model& model = models[take<uint8_t>(input, 1)[0] % models.size()];
  std::vector<uint8_t> row = model.row;
  while (input.size() >= sizeof(uint16_t) + kPatchBytes) {
    const size_t place = take<uint16_t>(input, 1)[0] % (row.size() - kPatchBytes + 1);
    std::ranges::copy(take<uint8_t>(input, kPatchBytes), &row[place]);
  }

  gpuann_index* copy = nullptr;
  require(gpuann_index_copy(model.index.get(), the_context(), nullptr, &copy, nullptr, &error) ==
              GPUANN_OK,
          "it can be copied");
  const Index index(copy, gpuann_index_destroy);
  const gpuann_status status = add(index, model.info, row);
  const bool is_refused = status == GPUANN_CORRUPT_DATA || status == GPUANN_INVALID_ARGUMENT;
  require(status == GPUANN_OK || (is_refused && row != model.row), "only a bad row is refused");
  require(info_of(index).rows == model.info.rows + (is_refused ? 0 : 1), "the rows add up");
  if (!is_refused) use(index);
}

}  // namespace
}  // namespace gpuann::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) gpuann::fuzz::run({data, size});
  return 0;
}
