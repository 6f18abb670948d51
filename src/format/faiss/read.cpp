#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "src/backend/backend.hpp"
#include "src/backend/model.hpp"
#include "src/base/stream.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/codec/pq/pq_kind.hpp"
#include "src/codec/pq/product_quantizer.hpp"
#include "src/format/faiss/faiss.hpp"
#include "src/format/snapshot.hpp"
#include "src/index/settings.hpp"

namespace gpuann::faiss {
namespace {

// ---- Flat and IVF-PQ records

struct ListSize {
  uint32_t list;
  uint64_t rows;
};

// A Faiss record in our terms. All of it is held in host memory until the file has been read,
// since a row's code, its vector and its id can lie in three records, one after another.
struct Contents {
  Model model;
  std::shared_ptr<ProductQuantizer> pq;  // the model's codec, if it has one
  bool trained = true;
  int32_t probes = 0;
  int64_t rows_added = 0;  // Faiss's count, which includes rows that it put in no list

  std::vector<ListSize> lists;  // in the order of the rows; empty ones may be left out
  std::vector<int64_t> ids;
  std::vector<uint8_t> codes;           // [row][Model::code_bytes()]
  std::vector<int64_t> vector_numbers;  // where each row is in `vectors`, if the model stores any
  std::vector<float> vectors;           // [rows_added][Model::stored_dimension()]
};

constexpr int32_t kLargestBits = 24;

Contents start_contents(const Header& header) {
  Contents contents;
  contents.model.dimension = header.dimension;
  contents.model.metric = header.by_product ? Metric::inner_product : Metric::l2;
  contents.rows_added = header.rows;
  return contents;
}

// Here and below, `tag` has just been read. `role` is as for refuse_record().
Contents read_flat(const std::string& tag, Reader& in, const char* role) {
  if (tag != "IxF2" && tag != "IxFI" && tag != "IxFl") refuse_record(tag, role);
  const Header header = read_header(in);
  Contents contents = start_contents(header);
  contents.model.vector_type = VectorType::f32;
  in.expect(header.rows, contents.model.vector_bytes(), "the vectors");
  contents.vectors = read_vector<float>(in, header.rows * header.dimension, "the vectors");
  contents.ids.resize(header.rows);
  std::iota(contents.ids.begin(), contents.ids.end(), 0);
  contents.vector_numbers = contents.ids;
  contents.lists = {{0, contents.ids.size()}};
  return contents;
}

// We search all the centroids, so a graph over them is of no use.
Contents read_centroids(Reader& in) {
  std::string tag = in.tag();
  if (tag == "IHNf") {
    read_header(in);
    skip_vector<double>(in, "the HNSW level probabilities");
    skip_vector<int32_t>(in, "the HNSW slot totals");
    skip_vector<int32_t>(in, "the HNSW levels");
    skip_vector<uint64_t>(in, "the HNSW offsets");
    skip_vector<int32_t>(in, "the HNSW neighbours");
    in.skip(5, sizeof(int32_t), "the HNSW settings");
    tag = in.tag();
  }
  return read_flat(tag, in, " as its coarse quantizer");
}

void read_coarse_quantizer(Reader& in, const Header& header, Ivf& ivf) {
  Contents centroids = read_centroids(in);
  if (centroids.model.dimension != header.dimension ||
      (header.trained && centroids.rows_added != ivf.lists)) {
    corrupt("it has ", centroids.rows_added, " centroids of dimension ", centroids.model.dimension,
            ", for ", ivf.lists, " lists of dimension ", header.dimension);
  }
  ivf.probes_by_product = centroids.model.metric == Metric::inner_product;
  ivf.centroids = std::move(centroids.vectors);
}

// It says where each id is, which the lists say too.
void skip_direct_map(Reader& in) {
  constexpr int32_t kHashTable = 2;
  const int32_t kind = checked("the kind of direct map", in.get<uint8_t>(), 0, kHashTable);
  skip_vector<int64_t>(in, "the direct map");
  if (kind == kHashTable) in.skip(in.get<uint64_t>(), 2 * sizeof(int64_t), "the direct map");
}

void read_product_quantizer(Reader& in, int32_t dimension, ProductQuantizer& pq) {
  const auto code_bytes = in.get<int64_t>();
  PqShape& shape = pq.shape;
  shape.dimension = checked("the codebook's dimension", in.get<int64_t>(), dimension, dimension);
  shape.subquantizers = checked("the number of sub-quantizers", in.get<int64_t>(), 1, dimension);
  shape.bits = checked("the number of bits", in.get<int64_t>(), 1, kLargestBits);
  if (dimension % shape.subquantizers != 0) {
    corrupt(shape.subquantizers, " sub-quantizers do not divide the dimension, ", dimension);
  }
  if (code_bytes != shape.code_bytes()) {
    corrupt("the size of a code is ", code_bytes, ", not ", shape.code_bytes());
  }
  if (shape.bits < kMinPqBits || shape.bits > kMaxPqBits) {
    unsupported("sub-quantizers of ", shape.bits, " bits, not ", kMinPqBits, " to ", kMaxPqBits);
  }
  pq.codebook = read_vector<float>(in, int64_t{dimension} * shape.codewords(), "the codebook");
}

std::vector<ListSize> read_list_sizes(Reader& in, int32_t lists) {
  const std::string encoding = in.tag();
  const bool sparse = encoding == "sprs";
  if (!sparse && encoding != "full") corrupt("the lists' sizes are in form ", quoted_tag(encoding));
  const auto count = in.get<uint64_t>();
  if (sparse ? count % 2 != 0 : std::cmp_not_equal(count, lists)) {
    corrupt(count, " numbers cannot be the sizes of ", lists, " lists");
  }
  in.expect(count, sizeof(uint64_t), "the sizes of the lists");
  std::vector<ListSize> sizes;
  int32_t list = -1;
  for (uint64_t i = 0; i < count; i += sparse ? 2 : 1) {
    list = sparse ? checked("a list's number", in.get<int64_t>(), list + 1, lists - 1) : list + 1;
    const auto rows = in.get<uint64_t>();
    if (rows > 0) sizes.push_back({static_cast<uint32_t>(list), rows});
  }
  return sizes;
}

void read_lists(Reader& in, Contents& contents) {
  const uint64_t code_bytes = contents.model.code_bytes();
  if (const std::string tag = in.tag(); tag != "ilar") refuse_record(tag, " as its lists");
  expect_count(in, contents.model.lists(), "the table of lists");
  expect_count(in, code_bytes, "a code in a list");
  contents.lists = read_list_sizes(in, contents.model.lists());

  uint64_t total = 0;
  for (const ListSize& size : contents.lists) {
    in.expect(size.rows, code_bytes + sizeof(int64_t), "a list");
    total += size.rows;
    in.expect(total, code_bytes + sizeof(int64_t), "the lists");
  }
  contents.codes.reserve(total * code_bytes);
  contents.ids.reserve(total);
  for (const ListSize& size : contents.lists) {
    in.append(contents.codes, size.rows * code_bytes, "a list's codes");
    in.append(contents.ids, size.rows, "a list's ids");
  }
}

// In legacy records the ids of all the lists come early, and their codes last.
void read_legacy_ids(Reader& in, Contents& contents) {
  for (int32_t list = 0; list < contents.model.lists(); ++list) {
    const auto rows = in.get<uint64_t>();
    in.append(contents.ids, rows, "a list's ids");
    if (rows > 0) contents.lists.push_back({static_cast<uint32_t>(list), rows});
  }
}

void read_legacy_codes(Reader& in, Contents& contents) {
  auto next = contents.lists.begin();
  for (int32_t list = 0; list < contents.model.lists(); ++list) {
    const bool has_rows = next != contents.lists.end() && std::cmp_equal(next->list, list);
    const uint64_t bytes = has_rows ? (next++)->rows * contents.model.code_bytes() : 0;
    expect_count(in, bytes, "a list's codes");
    in.append(contents.codes, bytes, "a list's codes");
  }
}

Contents read_ivf_pq(const std::string& tag, Reader& in) {
  const bool legacy = tag == "IvPQ";
  const Header header = read_header(in);
  Contents contents = start_contents(header);
  contents.trained = header.trained;
  Ivf& ivf = contents.model.ivf.emplace();
  ivf.dimension = header.dimension;
  ivf.lists = checked("the number of lists", in.get<int64_t>(), 1, INT32_MAX);
  require_at_most(kMaxLists, ivf.lists, "lists");
  contents.probes = static_cast<int32_t>(std::min<uint64_t>(in.get<uint64_t>(), ivf.lists));
  read_coarse_quantizer(in, header, ivf);
  if (legacy) read_legacy_ids(in, contents);
  skip_direct_map(in);
  ivf.by_residual = in.flag("by_residual");
  contents.model.codec = contents.pq = std::make_shared<ProductQuantizer>();
  read_product_quantizer(in, header.dimension, *contents.pq);
  if (legacy) {
    read_legacy_codes(in, contents);
  } else {
    read_lists(in, contents);
  }
  const int64_t most_rows = header.trained ? header.rows : 0;
  if (std::cmp_greater(contents.ids.size(), most_rows)) {
    corrupt("the lists hold ", contents.ids.size(), " rows, and the index only ", most_rows);
  }
  return contents;
}

// ---- The chain of transforms in an IndexPreTransform record

struct Step {
  Transform transform;

  // If not empty, this stands for the matrix: output j is input sources[j], or 0 if that is -1.
  std::vector<int32_t> sources = {};
};

// Every transform ends with its dimensions, so its arrays are read before their sizes are known.
template <class T>
std::vector<T> read_unsized(Reader& in, const char* what) {
  return in.array<T>(in.get<uint64_t>(), what);
}

Transform read_trailer(Reader& in, const std::string& tag) {
  Transform transform;
  transform.inputs = read_dimension(in);
  transform.outputs = read_dimension(in);
  if (!in.flag("is_trained")) unsupported("an untrained transform ", quoted_tag(tag));
  return transform;
}

// Faiss allows a longer array, and uses its start.
void trim(std::vector<float>& values, uint64_t size, const char* what) {
  if (values.size() < size) corrupt("the size of ", what, " is ", values.size(), ", not ", size);
  values.resize(size);
}

// Skips what only training needs: the matrix and bias that follow give the result alone.
void skip_training_state(Reader& in, const std::string& tag) {
  if (tag == "Pcam" || tag == "PcAm" || tag == "PCAm") {
    uint64_t settings_bytes = 5;             // eigen_power, random_rotation
    if (tag != "PCAm") settings_bytes += 4;  // balanced_bins
    if (tag == "Pcam") settings_bytes += 4;  // epsilon
    in.skip(settings_bytes, 1, "the PCA settings");
    skip_vector<float>(in, "the PCA mean");
    skip_vector<float>(in, "the PCA eigenvalues");
    skip_vector<float>(in, "the full PCA matrix");
  } else if (tag == "Viqm") {
    in.skip(2, sizeof(int32_t), "the ITQ settings");
  } else if (tag != "LTra" && tag != "rrot") {
    refuse_record(tag, " as a transform");
  }
}

Step read_linear(Reader& in, const std::string& tag) {
  skip_training_state(in, tag);
  const bool has_bias = in.flag("have_bias");
  std::vector<float> matrix = read_unsized<float>(in, "a matrix");
  std::vector<float> bias = read_unsized<float>(in, "a bias");
  Transform transform = read_trailer(in, tag);
  trim(matrix, int64_t{transform.outputs} * transform.inputs, "a matrix");
  trim(bias, has_bias ? transform.outputs : 0, "a bias");
  transform.matrix = std::move(matrix);
  transform.bias = std::move(bias);
  return {std::move(transform)};
}

Step read_normalisation(Reader& in, const std::string& tag) {
  if (in.get<float>() != 2) unsupported("a normalisation by another norm than L2");
  return {read_trailer(in, tag)};
}

Step read_remap(Reader& in, const std::string& tag) {
  std::vector<int32_t> sources = read_unsized<int32_t>(in, "a remapping");
  const Transform transform = read_trailer(in, tag);
  if (std::cmp_not_equal(sources.size(), transform.outputs)) {
    corrupt("the size of a remapping is ", sources.size(), ", not ", transform.outputs);
  }
  for (int32_t& source : sources) {
    source = checked("a remapped component", std::max(source, -1), -1, transform.inputs - 1);
  }
  return {transform, std::move(sources)};
}

Step centring(std::vector<float> mean, int32_t dimension) {
  trim(mean, dimension, "a mean");
  std::ranges::transform(mean, mean.begin(), std::negate<>());
  std::vector<int32_t> sources(dimension);
  std::iota(sources.begin(), sources.end(), 0);
  return {{dimension, dimension, {}, std::move(mean)}, std::move(sources)};
}

Step read_centring(Reader& in, const std::string& tag) {
  std::vector<float> mean = read_unsized<float>(in, "a mean");
  return centring(std::move(mean), read_trailer(in, tag).inputs);
}

void read_itq(Reader& in, const std::string& tag, std::vector<Step>& steps) {
  std::vector<float> mean = read_unsized<float>(in, "a mean");
  in.flag("do_pca");
  read_linear(in, in.tag());  // the rotation alone, which the next one includes
  Step projection = read_linear(in, in.tag());
  const int32_t dimension = read_trailer(in, tag).inputs;
  steps.push_back(centring(std::move(mean), dimension));
  steps.push_back({{dimension, dimension, {}, {}}});
  steps.push_back(std::move(projection));
}

std::vector<Step> read_steps(Reader& in) {
  const int32_t count = checked("the number of transforms", in.get<int32_t>(), 0, kMaxTransforms);
  std::vector<Step> steps;
  for (int32_t i = 0; i < count; ++i) {
    const std::string tag = in.tag();
    if (tag == "VNrm") {
      steps.push_back(read_normalisation(in, tag));
    } else if (tag == "RmDT") {
      steps.push_back(read_remap(in, tag));
    } else if (tag == "VCnt") {
      steps.push_back(read_centring(in, tag));
    } else if (tag == "Viqt") {
      read_itq(in, tag, steps);
    } else {
      steps.push_back(read_linear(in, tag));
    }
  }
  return steps;
}

// If `step` only pads sub-vectors to one width, as our export does, this takes the padding out of
// the quantizer that follows it and gives true: the step is then not needed.
bool absorb_padding(const Step& step, Ivf& ivf, ProductQuantizer& pq) {
  const PqShape shape{step.transform.inputs, pq.shape.subquantizers, pq.shape.bits};
  if (shape.dimension < shape.subquantizers || shape.dimension > kMaxDimension ||
      step.transform.outputs != pq.shape.dimension || !step.transform.bias.empty() ||
      step.sources != padding_map(shape) || !padded_with_zeros(pq.codebook, shape)) {
    return false;
  }
  std::vector<float> centroids;
  centroids.reserve(ivf.centroids.size());
  for (size_t i = 0; i < ivf.centroids.size(); ++i) {
    if (step.sources[i % step.sources.size()] >= 0) {
      centroids.push_back(ivf.centroids[i]);
    } else if (ivf.centroids[i] != 0) {
      return false;
    }
  }
  pq.shape = shape;
  ivf.dimension = shape.dimension;
  ivf.centroids = std::move(centroids);
  return true;
}

// Spells out the matrix. A few bytes of file can stand for a huge one, so it must fit in
// `budget`, which is lowered by its bytes.
Transform expand(Step step, uint64_t& budget) {
  Transform& transform = step.transform;
  require_at_most(kMaxDimension, std::max(transform.inputs, transform.outputs), "dimensions");
  if (!step.sources.empty()) {
    const size_t inputs = transform.inputs;
    const uint64_t bytes = sizeof(float) * inputs * transform.outputs;
    require_at_most(budget, bytes, "bytes of remapping or centring as a matrix");
    budget -= bytes;
    transform.matrix.resize(inputs * transform.outputs);
    for (size_t output = 0; output < step.sources.size(); ++output) {
      if (step.sources[output] >= 0) transform.matrix[output * inputs + step.sources[output]] = 1;
    }
  }
  return std::move(transform);
}

// ---- Records that wrap others, and the index that they come to

constexpr int32_t kMaxDepth = 16;

// Room for the matrices of remapping and centring, beyond the size of the file. It takes one of
// 4,096 dimensions.
constexpr uint64_t kSpareMatrixBytes = uint64_t{64} << 20U;

void check_wrapped(const Header& header, const Contents& inner) {
  if (inner.model.dimension != header.dimension || inner.rows_added != header.rows) {
    corrupt("a record of ", header.rows, " x ", header.dimension, " wraps one of ",
            inner.rows_added, " x ", inner.model.dimension);
  }
}

// Inside an id map or a refine record, an id is the number of a row.
void check_row_numbers(const Contents& inner) {
  for (const int64_t id : inner.ids) {
    if (id < 0 || id >= inner.rows_added) {
      corrupt("id ", id, " should be the number of one of ", inner.rows_added, " rows");
    }
  }
}

// Reads the records that wrap others, and folds each into the contents of the one inside it.
class Parser {
 public:
  explicit Parser(Reader& in) : in_(in), matrix_budget_(kSpareMatrixBytes + in.size()) {}

  Contents read_record(const std::string& tag) {
    require_at_most(kMaxDepth, ++depth_, "nested records");
    if (tag == "IxPT") return read_pre_transform();
    if (tag == "IxMp" || tag == "IxM2") return read_id_map();
    if (tag == "IxRF") return read_refine();
    if (tag == "IwPQ" || tag == "IvPQ") return read_ivf_pq(tag, in_);
    return read_flat(tag, in_, "");
  }

 private:
  Contents read_pre_transform() {
    const Header header = read_header(in_);
    std::vector<Step> steps = read_steps(in_);
    Contents contents = read_record(in_.tag());
    Model& model = contents.model;
    const int32_t outputs = steps.empty() ? header.dimension : steps.back().transform.outputs;
    check_wrapped({.dimension = outputs, .rows = contents.rows_added}, contents);

    const bool feeds_quantizer = model.vector_type == VectorType::none && model.transforms.empty();
    if (feeds_quantizer && !steps.empty() &&
        absorb_padding(steps.back(), *model.ivf, *contents.pq)) {
      steps.pop_back();
    }
    require_at_most(kMaxTransforms, steps.size() + model.transforms.size(), "transforms");
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      model.transforms.insert(model.transforms.begin(), expand(std::move(*step), matrix_budget_));
    }
    model.dimension = header.dimension;
    return contents;
  }

  Contents read_id_map() {
    const Header header = read_header(in_);
    Contents contents = read_record(in_.tag());
    check_wrapped(header, contents);
    check_row_numbers(contents);
    const std::vector<int64_t> map = read_vector<int64_t>(in_, header.rows, "the id map");
    for (int64_t& id : contents.ids) id = map[id];
    return contents;
  }

  Contents read_refine() {
    const Header header = read_header(in_);
    Contents contents = read_record(in_.tag());
    Model& model = contents.model;
    if (model.vector_type != VectorType::none) {
      unsupported("a record 'IxRF' (IndexRefine) over a base that stores its vectors");
    }
    Contents flat = read_flat(in_.tag(), in_, " as its refine index");
    in_.skip(1, sizeof(float), "k_factor");
    check_wrapped(header, contents);
    check_wrapped(header, flat);
    check_row_numbers(contents);
    if (flat.model.metric != model.metric) unsupported("a refine index with a metric of its own");

    // The base's transforms start from the vector that is now stored.
    model.ivf->transforms = std::exchange(model.transforms, {});
    model.vector_type = VectorType::f32;
    contents.vectors = std::move(flat.vectors);
    contents.vector_numbers = contents.ids;
    return contents;
  }

  Reader& in_;
  uint64_t matrix_budget_;
  int32_t depth_ = 0;
};

Settings settings_for(const Contents& contents) {
  const Model& model = contents.model;
  gpuann_index_options options{};
  options.metric = static_cast<int32_t>(model.metric);
  if (!model.ivf) {
    options.kind = GPUANN_KIND_FLAT;
    return resolve_settings(model.dimension, options);
  }
  const PqShape& shape = contents.pq->shape;
  // An untrained index has no model to keep them in.
  if (!contents.trained && !(model.transforms.empty() && model.ivf->transforms.empty())) {
    unsupported("transforms in front of an untrained IVF-PQ index");
  }
  options.lists = model.lists();
  options.subquantizers = shape.subquantizers;
  options.bits = shape.bits;
  options.refine = model.vector_type == VectorType::none ? GPUANN_OFF : GPUANN_ON;
  options.probes = contents.probes;
  return resolve_settings(shape.dimension, options);
}

void add_rows(const Contents& contents, const Model& model, Index& index, Call& call) {
  const int64_t total = std::ssize(contents.ids);
  RowLoader loader(index, model, total, call);
  int64_t row = 0;
  for (const ListSize& size : contents.lists) {
    for (uint64_t slot = 0; slot < size.rows; ++slot, ++row) {
      if (const std::span<uint8_t> code = loader.code(); !code.empty()) {
        std::memcpy(code.data(), &contents.codes[row * code.size()], code.size());
      }
      if (const std::span<uint8_t> vector = loader.vector(); !vector.empty()) {
        const int64_t start = contents.vector_numbers[row] * model.stored_dimension();
        std::memcpy(vector.data(), &contents.vectors[start], vector.size());
      }
      if (loader.add(size.list, contents.ids[row])) call.report("importing", row + 1, total);
    }
  }
}

}  // namespace

std::unique_ptr<Index> read_index(const std::string& tag, Reader& in,
                                  const std::shared_ptr<Context>& context,
                                  const gpuann_index_options& overrides, Call& call) {
  const Charge held(context->host_meter(), in.size());
  Contents contents = Parser(in).read_record(tag);
  if (in.remaining() != 0) corrupt(in.remaining(), " bytes follow its end");
  require_at_most(kMaxDimension, contents.model.dimension, "dimensions");
  check_model(contents.model);

  const int32_t dimension = contents.model.dimension;
  const Settings settings = with_overrides(settings_for(contents), overrides);
  std::shared_ptr<const Model> model;
  if (contents.trained) model = std::make_shared<const Model>(std::move(contents.model));
  auto index = std::make_unique<Index>(context, dimension, settings, model);
  index->set_labels(Labels::number_rows(*context, contents.ids));
  if (model) add_rows(contents, *model, *index, call);
  return index;
}

}  // namespace gpuann::faiss
