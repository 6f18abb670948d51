#include "tests/support/contents.hpp"

#include <cmath>
#include <numeric>

#include "tests/support/agreement.hpp"
#include "tests/support/describe.hpp"
#include "tests/support/trial.hpp"

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace gpuann::test {
namespace {

double length(std::span<const float> row) {
  return std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
}

// What reading the vectors back should give.
Matrix as_kept(const Index& index, Matrix vectors) {
  if (index.info().vector_bytes == 0) {
    Index fresh = Index::load(Context("cpu"), index.save(GPUANN_FORMAT_MODEL));
    fresh.add(vectors);
    return fresh.read(sequence(vectors.rows));
  }
  if (index.options().metric != GPUANN_METRIC_COSINE) return vectors;
  for (int64_t i = 0; i < vectors.rows; ++i) {
    const double norm = length(vectors.row(i));
    for (float& value : vectors.row(i)) value = static_cast<float>(value / norm);
  }
  return vectors;
}

Verdict reads_back(const Index& index, const Contents& contents) {
  const Ids ids = contents.ids();
  const Matrix expected = as_kept(index, contents.vectors(ids));
  Matrix errors = index.read(ids);
  const int32_t type = index.options().vector_type;
  const double tolerance = type == GPUANN_TYPE_I8 ? 2e-2 : type == GPUANN_TYPE_F16 ? 1e-3 : 1e-5;
  for (size_t i = 0; i < errors.values.size(); ++i) errors.values[i] -= expected.values[i];
  Ids wrong;
  for (int64_t i = 0; i < errors.rows; ++i) {
    if (!(length(errors.row(i)) <= tolerance * length(expected.row(i)))) wrong.push_back(ids[i]);
  }
  // Rounding may give a row that lies between two centroids or codewords another code.
  const size_t allowed = index.info().vector_bytes == 0 ? 1 + ids.size() / 50 : 0;
  return {wrong.size() <= allowed, text(wrong.size(), " ids read back wrong: ", listed(wrong))};
}

Verdict finds_only(const Index& index, const Ids& ids, int32_t scan) {
  const Hits hits = index.search(normal(1, index.info().dimension, 1), std::ssize(ids) + 1,
                                 {.probes = kAllProbes, .rerank = GPUANN_OFF, .scan = scan});
  const Ids found = hits.ids_of(0);
  if (sorted(found) == ids) return well_formed(hits, index.options().metric);
  return failure(found.size(), " hits; lacking ", listed(without(ids, found)), ", unwanted ",
                 listed(without(found, ids)));
}

}  // namespace

Contents::Contents(const Matrix& vectors, const Ids& ids) : dimension_(vectors.dimension) {
  upsert(vectors, ids);
}

int64_t Contents::upsert(const Matrix& vectors, const Ids& ids) {
  const int64_t before = rows();
  for (int64_t i = 0; i < vectors.rows; ++i) {
    rows_[ids[i]].assign(vectors.row(i).begin(), vectors.row(i).end());
  }
  return vectors.rows - (rows() - before);
}

int64_t Contents::remove(const Ids& ids) {
  const int64_t before = rows();
  for (const int64_t id : ids) rows_.erase(id);
  return before - rows();
}

Ids Contents::ids() const {
  Ids all;
  all.reserve(rows_.size());
  for (const auto& row : rows_) all.push_back(row.first);
  return all;
}

Matrix Contents::vectors(const Ids& ids) const {
  Matrix matrix{std::ssize(ids), dimension_};
  for (const int64_t id : ids) {
    matrix.values.insert(matrix.values.end(), rows_.at(id).begin(), rows_.at(id).end());
  }
  return matrix;
}

Verdict holds(const std::string& device, const Index& index, const Contents& contents) {
  Verdict verdict{true, describe(index)};
  verdict.include({index.info().rows == contents.rows(), text("it should have ", contents.rows())},
                  "rows");
  verdict.include(catching([&] { return reads_back(index, contents); }), "reading");
  for (const int32_t scan : scans_of(device)) {
    verdict.include(catching([&] { return finds_only(index, contents.ids(), scan); }),
                    text(scan_name(scan), " scan"));
  }
  return verdict;
}

std::vector<Layout> every_layout(const std::string& device) {
  const std::string twice = text(device, ",", device);
  std::vector<Layout> layouts = {
      {device, {}},
      {device, {.metric = GPUANN_METRIC_COSINE, .bits = 4, .refine = GPUANN_ON}},
      {device,
       {.bits = 4,
        .refine = GPUANN_ON,
        .vector_type = GPUANN_TYPE_F16,
        .id_storage = GPUANN_IDS_DEVICE_32,
        .vector_storage = GPUANN_VECTORS_HOST}},
      {device,
       {.metric = GPUANN_METRIC_INNER_PRODUCT,
        .bits = 5,
        .scoring_type = GPUANN_TYPE_F32,
        .precomputed_terms = GPUANN_OFF,
        .id_storage = GPUANN_IDS_HOST}},
      {twice, {.bits = 4, .refine = GPUANN_ON, .distribution = GPUANN_DISTRIBUTION_SHARDS}},
      {twice, {.bits = 6, .distribution = GPUANN_DISTRIBUTION_REPLICAS}},
      {device, {.bits = 4, .second_list = GPUANN_ON}},
      {twice,
       {.bits = 4,
        .refine = GPUANN_ON,
        .distribution = GPUANN_DISTRIBUTION_SHARDS,
        .second_list = GPUANN_ON}},
      {twice,
       {.metric = GPUANN_METRIC_INNER_PRODUCT,
        .bits = 4,
        .refine = GPUANN_ON,
        .vector_type = GPUANN_TYPE_F16,
        .id_storage = GPUANN_IDS_HOST,
        .vector_storage = GPUANN_VECTORS_HOST,
        .second_list = GPUANN_ON}},
      {device, {.kind = GPUANN_KIND_AUTO, .refine = GPUANN_ON}},
      {twice,
       {.kind = GPUANN_KIND_IVF_SCALAR,
        .metric = GPUANN_METRIC_COSINE,
        .bits = 4,
        .refine = GPUANN_ON,
        .vector_type = GPUANN_TYPE_I8,
        .distribution = GPUANN_DISTRIBUTION_SHARDS}},
  };
  for (Layout& layout : layouts) {
    layout.options.lists = 8;
    layout.options.subquantizers = 8;
    layout.options.probes = 3;
  }
  layouts.push_back({device, {.kind = GPUANN_KIND_FLAT}});
  layouts.push_back(
      {twice, {.kind = GPUANN_KIND_FLAT, .distribution = GPUANN_DISTRIBUTION_SHARDS}});
  return layouts;
}

}  // namespace gpuann::test
