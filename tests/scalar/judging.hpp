// Judging searches of scalar codes, whose queries are rounded to bytes, and data to try them on.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "tests/support/cases.hpp"

namespace gpuann::test {

constexpr std::initializer_list<int32_t> kScalarScans = {
    0, GPUANN_SCAN_LIST_MAJOR, GPUANN_SCAN_QUERY_MAJOR, GPUANN_SCAN_RESIDUAL_TABLES};

// The reference's scores of an index's codes, for a sample of the queries, at fixed probes.
class ScalarReference {
 public:
  // The index holds `rows`.
  ScalarReference(const Index& index, const Matrix& rows, const Matrix& queries, int64_t k,
                  const gpuann_search_options& options);

  // Takes the hits of the first queries. They are well formed and as many as the reference's. Each
  // has its score, and beats or ties with the last of those, to within the rounding of its query.
  Verdict accepts(const Hits& hits) const;

 private:
  int32_t metric_;
  std::map<int64_t, Answer> answers_;  // by query; the magnitude is the error allowed
};

// Under each scan, in one batch and in batches of 1 and 16, without re-ranking.
Verdict scalar_scans_agree(const Index& index, const Matrix& rows, const Matrix& queries, int64_t k,
                           gpuann_search_options options);

// Clusters in `latent` directions that mix all the components, and some noise in every direction.
Matrix low_rank(int64_t rows, int32_t dimension, uint64_t seed, int32_t latent, float noise = 0.1F);

}  // namespace gpuann::test
