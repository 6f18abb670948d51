#include <algorithm>
#include <optional>
#include <vector>

#include "src/backend/stored_vector.hpp"
#include "src/format/faiss/faiss.hpp"
#include "src/format/snapshot.hpp"
#include "src/index/settings.hpp"

namespace gpuann::faiss {
namespace {

constexpr int64_t kUsualK = 10;  // at which Faiss is to re-rank as deeply as we do

void write_trailer(Writer& out, int32_t inputs, int32_t outputs) {
  out.put<int32_t>(inputs);
  out.put<int32_t>(outputs);
  out.put<bool>(true);  // is_trained
}

void write_transform(Writer& out, const Transform& transform) {
  if (transform.normalises()) {
    out.tag("VNrm");
    out.put<float>(2);  // the norm
  } else {
    out.tag("LTra");
    out.put<bool>(!transform.bias.empty());
    write_vector(out, transform.matrix);
    write_vector(out, transform.bias);
  }
  write_trailer(out, transform.inputs, transform.outputs);
}

// Faiss fixes the shape of an index before it is trained, and saves a codebook even then.
std::shared_ptr<const Model> blank_model(int32_t dimension, const Settings& settings) {
  if (settings.lists == 0) {
    fail(GPUANN_INVALID_ARGUMENT,
         "a Faiss file needs the number of lists: set lists, or train the index first");
  }
  auto model = std::make_shared<Model>(untrained_model(dimension, settings));
  model->ivf = untrained_ivf({dimension, model->metric, settings.lists});
  auto pq =
      std::make_shared<ProductQuantizer>(PqShape{dimension, settings.subquantizers, settings.bits});
  pq->codebook.resize(pq->table_bytes() / sizeof(float));
  model->codec = std::move(pq);
  return model;
}

// Writes these records, one inside the other, leaving out those that the index has no need of:
//
//   id map (transforms (refine (transforms and padding (IVF-PQ), flat)))
//
// A flat record knows its rows only by number, so stored vectors call for the id map. Faiss
// would find a row twice if it were in two lists, so only first copies are written.
class Exporter {
 public:
  Exporter(Writer& out, const Snapshot& snapshot, Call& call)
      : out_(out), snapshot_(snapshot), model_(snapshot.model()), trained_(model_ != nullptr) {
    if (trained_) {
      rows_.emplace(snapshot, call);
    } else {
      model_ = blank_model(snapshot.dimension(), snapshot.settings());
    }
  }

  void write() {
    if (!stores_vectors()) return write_transformed();
    start_record("IxMp", model_->dimension);
    write_transformed();
    out_.put<uint64_t>(snapshot_.rows());
    write_ids(snapshot_.rows());
  }

 private:
  bool stores_vectors() const { return model_->vector_type != VectorType::none; }
  bool by_product() const { return traits_of(model_->metric).inner_product; }

  void start_record(std::string_view tag, int32_t dimension) {
    write_header(out_, tag, {dimension, snapshot_.rows(), trained_, by_product()});
  }

  void start_pre_transform(int32_t dimension, size_t transforms) {
    if (transforms == 0) return;
    start_record("IxPT", dimension);
    out_.put<int32_t>(static_cast<int32_t>(transforms));
  }

  void start_flat(int32_t dimension, int64_t rows, bool product) {
    write_header(out_, product ? "IxFI" : "IxF2", {dimension, rows, true, product});
    out_.put<uint64_t>(rows * dimension);
  }

  // Faiss has no cosine. L2 between unit vectors gives the same hits, at twice the distance.
  void write_transformed() {
    const int32_t dimension = model_->dimension;
    const bool normalises = traits_of(model_->metric).normalises;
    start_pre_transform(dimension, model_->transforms.size() + (normalises ? 1 : 0));
    if (normalises) write_transform(out_, {dimension, dimension, {}, {}});
    for (const Transform& transform : model_->transforms) write_transform(out_, transform);

    if (!model_->ivf) return write_flat();
    if (!stores_vectors()) return write_quantized(*model_->ivf, pq_of(*model_));
    start_record("IxRF", model_->stored_dimension());
    write_quantized(*model_->ivf, pq_of(*model_));
    write_flat();
    const int64_t depth = rerank_depth(snapshot_.settings(), *model_, 0, kUsualK);
    out_.put<float>(static_cast<float>(std::max(depth, kUsualK)) / kUsualK);  // k_factor
  }

  void write_flat() {
    std::vector<float> vector(model_->stored_dimension());
    start_flat(model_->stored_dimension(), snapshot_.rows(), by_product());
    if (out_.measuring()) return out_.count(snapshot_.rows() * vector.size() * sizeof(float));
    for (int64_t row = 0; row < snapshot_.rows(); ++row) {
      unpack_vector(rows_->next_vector().data(), model_->vector_type, vector);
      out_.array(vector);
    }
  }

  void write_quantized(const Ivf& ivf, const ProductQuantizer& pq) {
    const std::vector<int32_t> sources = padding_map(pq.shape);
    const auto padded_dimension = static_cast<int32_t>(sources.size());
    const bool padded = padded_dimension != ivf.dimension;
    start_pre_transform(model_->stored_dimension(), ivf.transforms.size() + (padded ? 1 : 0));
    for (const Transform& transform : ivf.transforms) write_transform(out_, transform);
    if (padded) {
      out_.tag("RmDT");
      write_vector(out_, sources);
      write_trailer(out_, ivf.dimension, padded_dimension);
    }

    start_record("IwPQ", padded_dimension);
    out_.put<uint64_t>(ivf.lists);
    out_.put<uint64_t>(std::max(snapshot_.settings().probes, 1));
    write_centroids(ivf, sources);
    out_.put<uint8_t>(0);  // no direct map, and its empty array
    out_.put<uint64_t>(0);
    out_.put<bool>(ivf.by_residual);
    out_.put<uint64_t>(pq.shape.code_bytes());
    out_.put<uint64_t>(padded_dimension);
    out_.put<uint64_t>(pq.shape.subquantizers);
    out_.put<uint64_t>(pq.shape.bits);
    write_vector(out_, pq.codebook);
    write_lists();
  }

  void write_centroids(const Ivf& ivf, const std::vector<int32_t>& sources) {
    const int64_t count = trained_ ? ivf.lists : 0;
    start_flat(static_cast<int32_t>(sources.size()), count, ivf.probes_by_product);
    std::vector<float> padded(sources.size());
    if (out_.measuring()) return out_.count(count * padded.size() * sizeof(float));
    for (int64_t list = 0; list < count; ++list) {
      const float* centroid = &ivf.centroids[list * ivf.dimension];
      std::ranges::transform(sources, padded.begin(),
                             [&](int32_t source) { return source < 0 ? 0 : centroid[source]; });
      out_.array(padded);
    }
  }

  void write_lists() {
    std::vector<int32_t> filled;
    for (int32_t list = 0; trained_ && list < model_->lists(); ++list) {
      if (snapshot_.list_rows(list) > 0) filled.push_back(list);
    }
    out_.tag("ilar");
    out_.put<uint64_t>(model_->lists());
    out_.put<uint64_t>(model_->copy_bytes());
    write_list_sizes(filled);
    if (out_.measuring()) {
      return out_.count(snapshot_.rows() * (model_->copy_bytes() + sizeof(int64_t)));
    }
    for (const int32_t list : filled) write_list(list);
  }

  // In whichever of the two forms Faiss would choose.
  void write_list_sizes(const std::vector<int32_t>& filled) {
    const int32_t lists = model_->lists();
    if (std::ssize(filled) > lists / 2) {
      out_.tag("full");
      out_.put<uint64_t>(lists);
      for (int32_t list = 0; list < lists; ++list) out_.put<uint64_t>(snapshot_.list_rows(list));
      return;
    }
    out_.tag("sprs");
    out_.put<uint64_t>(2 * filled.size());
    for (const int32_t list : filled) {
      out_.put<uint64_t>(list);
      out_.put<uint64_t>(snapshot_.list_rows(list));
    }
  }

  void write_list(int32_t list) {
    const int64_t start = snapshot_.list_start(list);
    const int64_t end = start + snapshot_.list_rows(list);
    for (int64_t row = start; row < end; ++row) {
      out_.write(std::as_bytes(rows_->next_code().first(model_->copy_bytes())));
    }
    if (!stores_vectors()) return write_ids(end - start);
    for (int64_t row = start; row < end; ++row) out_.put<int64_t>(row);
  }

  void write_ids(int64_t count) {
    if (out_.measuring()) return out_.count(count * sizeof(int64_t));
    for (int64_t row = 0; row < count; ++row) out_.put<int64_t>(rows_->next_id());
  }

  Writer& out_;
  const Snapshot& snapshot_;
  std::shared_ptr<const Model> model_;
  bool trained_;
  std::optional<RowCursor> rows_;  // an untrained index has none
};

}  // namespace

void write_index(Writer& out, const Snapshot& snapshot, Call& call) {
  if (const int32_t kind = snapshot.settings().kind;
      kind != GPUANN_KIND_IVF_PQ && kind != GPUANN_KIND_FLAT) {
    fail(GPUANN_UNAVAILABLE, "a Faiss file cannot hold an index of ",
         kind == GPUANN_KIND_AUTO ? "GPUANN_KIND_AUTO" : "GPUANN_KIND_IVF_SCALAR",
         ", since Faiss has no such scalar codes; retrain it, or a copy, with the kind IVF-PQ");
  }
  if (const int32_t attributes = snapshot.settings().attributes; attributes != 0) {
    fail(GPUANN_UNAVAILABLE, "a Faiss file cannot hold attributes, and the index has ", attributes,
         "; only the native format keeps them");
  }
  Exporter(out, snapshot, call).write();
}

}  // namespace gpuann::faiss
