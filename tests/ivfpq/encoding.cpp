// Encoding estimates first, and must still give every row its nearest list and codewords.
#include "tests/support/cases.hpp"
#include "tests/support/faiss_model.hpp"

namespace gpuann::test {
namespace {

// How many rows get another list, or other bytes, than the reference gives them.
int64_t rows_encoded_otherwise(const std::string& device, const Matrix& centroids,
                               const Matrix& codebook, const Matrix& vectors) {
  const auto encode = [&](const std::string& where) {
    return index_from_model(Context(where), centroids, codebook).encode(vectors);
  };
  const Encoded found = encode(device);
  const Encoded expected = encode("cpu:reference");
  const int64_t bytes = std::ssize(found.codes) / vectors.rows;
  int64_t count = 0;
  for (int64_t row = 0; row < vectors.rows; ++row) {
    const auto code = found.codes.begin() + row * bytes;
    const bool same = found.lists[row] == expected.lists[row] &&
                      std::equal(code, code + bytes, expected.codes.begin() + row * bytes);
    count += same ? 0 : 1;
  }
  return count;
}

}  // namespace

DEVICE_CASE("rows get the reference's lists and codes at each sub-dimension") {
  for (const int32_t width : {1, 2, 3, 4, 8, 16, 32, 64}) {
    NOTE(text("width ", width));
    const int32_t subquantizers = width < 8 ? 8 : 2;
    const int32_t dimension = width * subquantizers;
    const Matrix codebook = normal(int64_t{256} * subquantizers, width, 2);
    CHECK(rows_encoded_otherwise(device, normal(700, dimension, 1), codebook,
                                 normal(1500, dimension, 3)) <= 1);
  }
}

DEVICE_CASE("rows get the nearest of centroids that halves cannot tell apart") {
  const Matrix codebook = scaled(normal(512, 8, 2), 1e-3F);
  const Matrix all = clustered(3000, 16, 1, 5, 1e-3F);
  CHECK(rows_encoded_otherwise(device, all.slice(0, 1000), codebook, all.slice(1000, 2000)) <= 1);
}

DEVICE_CASE("rows get the lowest of equal centroids and codewords") {
  const Encoded encoded = index_from_model(Context(device), filled(600, 8, 1), filled(512, 4, 2))
                              .encode(normal(2000, 8, 1));
  CHECK(encoded.lists == std::vector<uint32_t>(2000));
  CHECK(encoded.codes == Bytes(4000));
}

}  // namespace gpuann::test
