// Forecasts the recall of scalar codes of several shapes, without making any.
//
// Some held-out rows serve as queries among the others. Each of a query's neighbours gets its true
// score plus the error that a shape would give it: the product of the components that are dropped,
// which is known, and a normal variable for the rounding of those that are kept. The forecast is
// the share of the true nearest that then stay within the depth of re-ranking.
//
// An index has many more rows than are held out, so its neighbours lie closer together, while the
// errors stay the same. If n rows lie within a distance d, and n grows as d^D, the differences
// among the neighbours' squared distances go with rows^(-2 / D). The errors are enlarged to match.
// D is the local intrinsic dimension: Amsaleg et al., "Estimating local intrinsic dimensionality",
// 2015.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "src/base/matrix.hpp"
#include "src/base/random.hpp"
#include "src/codec/scalar/scalar_quantizer.hpp"

namespace gpuann {

// Vectors as they are, and along axes that have not seen them.
struct HeldOutVectors {
  HeldOutVectors(const MatrixAlgebra& algebra, MatrixView vectors, MatrixView axes)
      : whole(vectors), along_axes(algebra.row_products(vectors, axes)) {}

  MatrixView whole;
  OwnedMatrix along_axes;
};

// The points and their residuals have one scale, with components of about 1 at most.
struct HeldOutRows {
  static constexpr int64_t kFewest = 512;

  const HeldOutVectors& points;
  const HeldOutVectors& residuals;
  bool inner_product;
  int64_t index_rows;  // that they stand for
};

class RecallForecast {
 public:
  static constexpr int32_t kHits = 10;

  // `cuts` are the numbers of components that will be asked about. They ascend, and each is at most
  // the number of axes, or else is the dimension.
  RecallForecast(const MatrixAlgebra& algebra, const HeldOutRows& rows, std::vector<int32_t> cuts,
                 Random& random);

  static uint64_t bytes(int64_t points,
                        int32_t dimension);  // the most that two take, with their rows

  // Of kHits, after re-ranking `depth`, if what is dropped were `margin` times as large.
  double recall(const ScalarShape& shape, int32_t depth, double margin) const;

 private:
  // The parts of a neighbour's error.
  struct Errors {
    float dropped;
    float rounded;  // for a code whose error is as long as the vector that it codes
  };
  class Neighbourhoods;

  std::vector<int32_t> cuts_;
  std::vector<float> scores_;   // [query][neighbour], ascending
  std::vector<Errors> errors_;  // [cut][query][neighbour]
  double crowding_ = 1;         // how much closer the index's neighbours lie
};

}  // namespace gpuann
