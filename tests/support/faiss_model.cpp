#include "tests/support/faiss_model.hpp"

#include <cstring>
#include <stdexcept>
#include <string_view>

namespace gpuann::test {
namespace {

// Offsets in an IwPQ record, whose coarse quantizer is an IxF2 record.
constexpr size_t kQuantizerOffset = 53;
constexpr size_t kCentroidsOffset = 98;

// Appends the bytes of each field.
template <class... Fields>
void put(Bytes& file, const Fields&... fields) {
  const auto append = [&file](const auto& field) {
    const auto* first = reinterpret_cast<const uint8_t*>(&field);
    file.insert(file.end(), first, first + sizeof(field));
  };
  (append(fields), ...);
}

void put_tag(Bytes& file, std::string_view tag) { file.insert(file.end(), tag.begin(), tag.end()); }

void put_header(Bytes& file, std::string_view tag, int32_t dimension, int64_t rows) {
  constexpr int64_t kUnused = 1 << 20;
  constexpr uint8_t kTrained = 1;
  constexpr int32_t kL2 = 1;
  put_tag(file, tag);
  put(file, dimension, rows, kUnused, kUnused, kTrained, kL2);
}

void put_floats(Bytes& file, const Matrix& matrix) {
  put(file, matrix.values.size());
  for (const float value : matrix.values) put(file, value);
}

}  // namespace

Matrix centroids_of(const Index& index) {
  const Bytes file = index.save(GPUANN_FORMAT_FAISS);
  if (std::memcmp(file.data(), "IwPQ", 4) != 0 ||
      std::memcmp(&file.at(kQuantizerOffset), "IxF2", 4) != 0) {
    throw std::runtime_error("the index was not saved as a plain IVF-PQ record");
  }
  Matrix centroids = filled(index.options().lists, index.info().dimension, 0);
  std::memcpy(centroids.values.data(), &file.at(kCentroidsOffset),
              centroids.values.size() * sizeof(float));
  return centroids;
}

Index index_from_model(const Context& context, const Matrix& centroids, const Matrix& codebook) {
  constexpr int64_t kProbes = 1;
  constexpr int64_t kBits = 8;
  constexpr uint8_t kNoDirectMap = 0;
  constexpr uint8_t kByResidual = 1;
  constexpr int64_t kEmptyArray = 0;
  const int64_t subquantizers = centroids.dimension / codebook.dimension;

  Bytes file;
  put_header(file, "IwPQ", centroids.dimension, 0);
  put(file, centroids.rows, kProbes);
  put_header(file, "IxF2", centroids.dimension, centroids.rows);
  put_floats(file, centroids);
  put(file, kNoDirectMap, kEmptyArray, kByResidual, subquantizers);
  put(file, int64_t{centroids.dimension}, subquantizers, kBits);
  put_floats(file, codebook);
  put_tag(file, "ilar");
  put(file, centroids.rows, subquantizers);
  put_tag(file, "sprs");
  put(file, kEmptyArray);
  return Index::load(context, file);
}

}  // namespace gpuann::test
