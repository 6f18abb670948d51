// Drift: how unlike the rows that it was trained on an index's rows have become. Rows from
// elsewhere crowd into the few lists that face them, and lie far from those lists' centroids. So
// there are two measures, each taken as a ratio to what training saw (Ivf::Baseline):
//   imbalance  the chance that two rows share a list, times the lists. It is 1 for even lists, and
//              a search's cost grows with it. Faiss's imbalance factor is the same, but pairs each
//              row with itself too, and so is too large on a sample.
//   error      the mean squared distance of a row from its centroid, which is what its code has to
//              describe. Under any code, the coding error grows with it.
#pragma once

#include <cstdint>
#include <span>

#include "src/backend/backend.hpp"

namespace gpuann {

constexpr double kDriftForTraining = 2;

// From the last step of the lists' k-means.
Ivf::Baseline baseline_of(const Centres& centres);

// Whether the lists account for much of the rows' variance, as they do not for rows with no
// structure. A model with no baseline is taken to.
bool is_clustered(const Ivf& ivf);

class Imbalance {
 public:
  void add_list(int64_t rows);

  // On the low side if there are few rows, and at least 1.
  double value() const;

 private:
  double lists_ = 0;
  double rows_ = 0;
  double pairs_ = 0;  // of rows that share a list
};

// Of a stored vector.
double squared_residual(const Ivf& ivf, uint32_t list, std::span<const float> vector);

// A mean of a sample that a few outliers do not move. It reorders them.
double robust_mean(std::span<double> errors);

// At least 1. An `error` of 0 is unknown.
double drift_from(const Ivf::Baseline& baseline, double imbalance, double error);

}  // namespace gpuann
