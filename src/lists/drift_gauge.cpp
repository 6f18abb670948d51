#include "src/lists/drift_gauge.hpp"

#include <algorithm>
#include <new>
#include <vector>

#include "src/base/error.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/ivf/drift.hpp"
#include "src/lists/reading.hpp"

namespace gpuann {
namespace {

constexpr int64_t kErrorSampleRows = 256;
constexpr int64_t kFewestErrorSampleRows = 64;
constexpr int64_t kErrorRowsAtATime = 32;
constexpr uint64_t kErrorSampleSeed = 1;

// The error is measured again when one row in so many has come or gone.
constexpr int64_t kRowsPerChange = 32;

}  // namespace

double imbalance_of(const InvertedLists& invlists) {
  Imbalance imbalance;
  for (int32_t list = 0; list < invlists.model()->lists(); ++list) {
    imbalance.add_list(invlists.first_copies(list));
  }
  return imbalance.value();
}

double sampled_error(const InvertedLists& invlists, Call& call) {
  const Model& model = *invlists.model();
  const int64_t count = std::min(invlists.rows(), kErrorSampleRows);
  if (model.vector_type == VectorType::none || model.ivf->baseline.error == 0 ||
      count < kFewestErrorSampleRows) {
    return 0;
  }
  const std::vector<Location> locations = RowOrder(invlists).draw(count, kErrorSampleSeed);
  std::vector<double> errors;
  std::vector<float> vector(model.stored_dimension());
  HostRows rows;
  for_each_piece(count, kErrorRowsAtATime, [&](Piece piece) {
    rows.read(invlists, rows_of(std::span(locations), piece), call);
    for (int64_t row = 0; row < piece.count; ++row) {
      decode_row(model, rows.encoded(), row, vector);
      errors.push_back(squared_residual(*model.ivf, rows.lists[row], vector));
    }
  });
  return robust_mean(errors);
}

double DriftGauge::read(const InvertedLists& invlists) {
  if (!invlists.model()->ivf) return 1;
  const std::scoped_lock lock(mutex_);
  if (invlists.turnover() >= stale_at_) {
    try {
      Call call;
      error_ = sampled_error(invlists, call);
      stale_at_ = invlists.turnover() + 1 + invlists.rows() / kRowsPerChange;
    } catch (const Error&) {           // NOLINT(bugprone-empty-catch): the next reading tries again
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    }
  }
  return drift_from(invlists.model()->ivf->baseline, imbalance_of(invlists), error_);
}

}  // namespace gpuann
