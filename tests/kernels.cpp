// Every GPU path and option on small data, for tools that run kernels slowly. Only the last case
// needs the CUDA driver itself.
#include "tests/scalar/judging.hpp"
#include "tests/support/attributes.hpp"
#include "tests/support/cases.hpp"
#include "tests/support/faiss_model.hpp"
#include "tests/support/rounds.hpp"
#include "tests/support/selection.hpp"

namespace gpuann::test {
namespace {

Trial small_trial(int32_t dimension, int32_t subquantizers, int32_t bits = 8) {
  return {.seed = static_cast<uint64_t>(dimension),
          .rows = 1000,
          .dimension = dimension,
          .index = {.lists = 6,
                    .subquantizers = subquantizers,
                    .bits = bits,
                    .probes = 2,
                    .precomputed_terms = GPUANN_ON},
          .trains_on_cpu = true,
          .adds = 2,
          .queries = 24,
          .k = 40};
}

// Query i asks for the tenant tenants[i], which is attribute 0. Where the vectors are stored, its
// hits are those of an exact scan under a filter of the tenant's ids.
Verdict finds_each_tenant(const Context& context, const Index& index, const Tuples& tuples,
                          const Matrix& queries, const Ids& tenants, int64_t k) {
  std::vector<Predicate> predicates;
  for (const int64_t tenant : tenants) predicates.push_back({{0, GPUANN_COMPARE_EQUAL, tenant}});
  const Hits hits =
      index.search(queries, k, {.recall = 1, .predicates = Predicates(context, predicates).get()});
  const Ids ids = sequence(std::ssize(tuples));
  Hits expected{.k = k};
  for (int64_t first = 0, end = 0; first < queries.rows; first = end) {
    while (end < queries.rows && tenants[end] == tenants[first]) ++end;
    const Filter own(context, GPUANN_FILTER_ALLOW_IDS, passing(predicates[first], ids, tuples));
    expected.append(
        index.search(queries.slice(first, end - first), k, {.filter = own.get(), .recall = 1}));
  }
  return same_bytes(hits, expected);
}

// Each tenant's number, as often as `counts` says.
Ids repeated(const Ids& counts) {
  Ids tenants;
  for (int64_t i = 0; i < std::ssize(counts); ++i) tenants.insert(tenants.end(), counts[i], i);
  return tenants;
}

Tuples tenants_of_sizes(const Ids& sizes) {
  Tuples tuples;
  for (const int64_t tenant : shuffled(repeated(sizes), 1)) tuples.push_back({tenant});
  return tuples;
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

DEVICE_CASE("small scans at each sub-dimension") {
  for (const int32_t width : {1, 2, 3, 4, 8, 16, 32, 40}) {
    const int32_t subquantizers = width < 8 ? 16 : 3;
    CHECK(agrees(device, small_trial(width * subquantizers, subquantizers)));
  }
}

DEVICE_CASE("small scans of narrow codes and of a long vector") {
  CHECK(agrees(device, small_trial(32, 16, 4)));
  CHECK(agrees(device, small_trial(23, 7, 5)));
  Trial trial = small_trial(520, 130);
  trial.rows = 200;
  CHECK(agrees(device, trial));
}

// Their tables stream through shared memory. Lists of a few pages leave some warpgroups idle.
DEVICE_CASE("small scans of long vectors") {
  for (const int32_t width : {2, 4, 8, 11}) {
    for (const int64_t queries : {24, 150}) {
      Trial trial = small_trial(width * (352 / width), 352 / width, width == 4 ? 6 : 8);
      trial.index.lists = 2;
      trial.index.metric = queries > 100 ? GPUANN_METRIC_INNER_PRODUCT : GPUANN_METRIC_L2;
      trial.rows = 1300;
      trial.queries = queries;
      trial.k = 5;
      CHECK(agrees(device, trial));
    }
  }
}

DEVICE_CASE("small scans under each metric and option") {
  Trial product = small_trial(16, 8);
  product.type = GPUANN_TYPE_I8;
  product.index.metric = GPUANN_METRIC_INNER_PRODUCT;
  product.index.id_storage = GPUANN_IDS_DEVICE_32;
  CHECK(agrees(device, product));

  Trial cosine = small_trial(16, 8);
  cosine.type = GPUANN_TYPE_BF16;
  cosine.index.metric = GPUANN_METRIC_COSINE;
  cosine.index.id_storage = GPUANN_IDS_HOST;
  cosine.index.precomputed_terms = GPUANN_OFF;
  CHECK(agrees(device, cosine));

  Trial single = small_trial(16, 8);
  single.type = GPUANN_TYPE_U8;
  single.index.scoring_type = GPUANN_TYPE_F32;
  CHECK(agrees(device, single));
}

DEVICE_CASE("small scans with re-ranking") {
  Trial trial = small_trial(17, 4);
  trial.index.refine = GPUANN_ON;
  trial.search.rerank = 100;
  CHECK(agrees(device, trial));
  trial.type = GPUANN_TYPE_F16;
  trial.index.vector_type = GPUANN_TYPE_F16;
  trial.index.vector_storage = GPUANN_VECTORS_HOST;
  CHECK(agrees(device, trial));
}

DEVICE_CASE("small scans of one query and of a crowd") {
  Trial lone = small_trial(16, 8);
  lone.rows = 4000;
  lone.queries = 2;
  lone.batch = 1;
  lone.k = 1100;
  lone.search.probes = 6;
  CHECK(agrees(device, lone));

  Trial crowd = small_trial(16, 8);
  crowd.queries = 140;
  crowd.crowded = true;
  crowd.k = 10;
  CHECK(agrees(device, crowd));
}

DEVICE_CASE("small scans of rows that all tie") {
  const Matrix copies = filled(3000, 8, 1);
  const Ids ids = shuffled(sequence(copies.rows), 1);
  Matrix queries = normal(3, 8, 2);
  queries.row(1)[0] = kNaN;
  Index model(Context("cpu"), 8, {.lists = 2, .subquantizers = 4});
  model.train(normal(300, 8, 3));
  model.add(copies, ids);
  const Index index = model.copy_to(Context(device));
  const Index flat = Index::build(Context(device), copies, {.kind = GPUANN_KIND_FLAT}, ids);

  const Ids expected = {0, 1, 2, -1, -1, -1, 0, 1, 2};
  for (const int32_t scan : scans_of(device)) {
    NOTE(scan_name(scan));
    CHECK(index.search(queries, 3, {.scan = scan}).ids == expected);
  }
  CHECK(flat.search(queries, 3).ids == expected);
}

// With so many lists, a matrix product chooses among them.
DEVICE_CASE("small scans of thousands of lists") {
  Index index =
      index_from_model(Context(device), normal(5000, 8, 1), scaled(normal(2 * 256, 4, 2), 0.3F));
  index.add(normal(400, 8, 3));
  CHECK(agrees_with_reference(index, normal(200, 8, 4), 5, {.probes = 4}));
}

DEVICE_CASE("small training") {
  const Matrix vectors = clustered(300, 10, 1);
  const Matrix queries = clustered(40, 10, 2);
  for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_COSINE}) {
    const gpuann_index_options options{
        .metric = metric, .lists = 5, .subquantizers = 4, .bits = 4, .probes = 5};
    const BruteForce truth(metric, vectors, queries, 10);
    const auto recall_on = [&](const std::string& where) {
      return truth.recall_of(Index::build(Context(where), vectors, options).search(queries, 10));
    };
    CHECK(recall_on(device) > recall_on("cpu:reference") - 0.05);
  }
}

DEVICE_CASE("small exact searches") {
  const Context context(device);
  for (const int32_t metric : kMetrics) {
    CHECK(searches_exactly(context, metric, clustered(700, 20, 1), clustered(20, 20, 2), 10));
  }
  const Matrix near_ties = clustered(3000, 8, 1, 2, 1e-4F);
  CHECK(searches_exactly(context, GPUANN_METRIC_L2, near_ties, near_ties.slice(0, 1), 300));
  CHECK(searches_exactly(context, GPUANN_METRIC_L2,
                         fitted_to(clustered(200, 150, 1), GPUANN_TYPE_U8),
                         fitted_to(clustered(140, 150, 2), GPUANN_TYPE_U8), 3));

  const Index halves = Index::build(context, clustered(500, 9, 1),
                                    {.kind = GPUANN_KIND_FLAT, .vector_type = GPUANN_TYPE_F16});
  CHECK(agrees_with_reference(halves, clustered(20, 9, 2), 10));
}

DEVICE_CASE("small selections") {
  const Context context(device);
  CHECK(every_method_selects(context, awkward_rows(kPatterns, 33, 1), 33));
  CHECK(every_method_selects(context, awkward_rows(kPatterns, 1501, 2), 10));
  CHECK(every_method_selects(context, awkward_rows(4, 20'001, 3), 200));
  CHECK(every_method_selects(context, awkward_rows(2, 70'001, 5), 20));
  CHECK(every_method_selects(context, awkward_rows(1, 6000, 4), 5000));
}

DEVICE_CASE("small shards") {
  const Index whole = Index::build(Context("cpu"), clustered(1000, 16, 1),
                                   {.lists = 6, .refine = GPUANN_ON, .probes = 2});
  const Index shards = whole.copy_to(Context(text(device, ",", device)),
                                     {.distribution = GPUANN_DISTRIBUTION_SHARDS});
  CHECK(agrees_with_reference(shards, clustered(24, 16, 2), 20));
}

DEVICE_CASE("small removals and upserts") {
  const Matrix vectors = clustered(500, 16, 1);
  const Matrix queries = clustered(24, 16, 2);
  for (const Layout& layout : every_layout(device)) {
    if (layout.devices != device) continue;
    Index index = Index::build(Context("cpu"), vectors, layout.options).copy_to(Context(device));
    Contents contents(vectors, sequence(500));
    CHECK(index.remove(sequence(200, 0, 2)) == contents.remove(sequence(200, 0, 2)));
    CHECK(index.upsert(queries, sequence(24)) == contents.upsert(queries, sequence(24)));
    CHECK(index.remove({499}) == contents.remove({499}));
    CHECK(holds(device, index, contents));
    CHECK(every_scan_agrees(device, index, queries, 40));
  }
}

// Rows of one chunk, of part of a second, and of more chunks than are fetched at once.
DEVICE_CASE("small scans of scalar codes") {
  for (const auto& [bits, dimension] : {std::pair{2, 520}, {4, 140}, {5, 40}}) {
    const Matrix vectors = clustered(700, dimension, 1);
    const gpuann_index_options options{
        .kind = GPUANN_KIND_IVF_SCALAR,
        .metric = bits == 4 ? GPUANN_METRIC_INNER_PRODUCT : GPUANN_METRIC_L2,
        .lists = 3,
        .bits = bits,
        .components = dimension,
        .second_list = GPUANN_ON};
    Index model(Context("cpu"), dimension, options);
    model.train(vectors);
    Index index = model.copy_to(Context(device));
    index.add(vectors);
    const Matrix queries = clustered(90, dimension, 2);
    const ScalarReference reference(index, vectors, queries, 10, {.probes = 2});
    for (const int32_t scan : {GPUANN_SCAN_LIST_MAJOR, GPUANN_SCAN_QUERY_MAJOR})
      CHECK(reference.accepts(index.search(queries, 10, {.probes = 2, .scan = scan})));
  }
}

// The sample is of a list's first rows, which the filter denies.
DEVICE_CASE("small scans of scalar codes whose candidates overflow") {
  const Context context(device);
  const Matrix vectors = normal(9000, 16, 1);
  const Matrix queries = normal(40, 16, 2);
  const gpuann_index_options options{
      .kind = GPUANN_KIND_IVF_SCALAR, .lists = 1, .bits = 4, .components = 16};
  const Index index = Index::build(Context("cpu"), vectors, options).copy_to(context);
  const Filter late(context, GPUANN_FILTER_DENY_IDS, sequence(3000));
  const gpuann_search_options search{
      .probes = 1, .scan = GPUANN_SCAN_LIST_MAJOR, .filter = late.get()};
  CHECK(ScalarReference(index, vectors, queries, 10, search)
            .accepts(index.search(queries, 10, search)));
}

DEVICE_CASE("small filters") {
  const Context context(device);
  const Matrix vectors = clustered(6000, 16, 1);
  const Matrix queries = clustered(24, 16, 2);
  const Filter most(context, GPUANN_FILTER_DENY_BITS, sequence(600, 0, 10));
  const Filter few(context, GPUANN_FILTER_ALLOW_IDS, sequence(30, 199, 200));
  for (const int32_t kind : {GPUANN_KIND_IVF_PQ, GPUANN_KIND_FLAT}) {
    const gpuann_index_options options{.kind = kind, .lists = 12, .refine = GPUANN_ON, .probes = 2};
    const Index index = Index::build(Context("cpu"), vectors, options).copy_to(context);
    for (const Filter* filter : {&most, &few}) {
      CHECK(every_scan_agrees(device, index, queries, 20, {.filter = filter->get()}));
    }
  }
}

DEVICE_CASE("small searches that check themselves") {
  const Index index = Index::build(Context("cpu"), clustered(500, 9, 1),
                                   {.metric = GPUANN_METRIC_INNER_PRODUCT, .lists = 6, .bits = 4})
                          .copy_to(Context(device));
  const Matrix queries = clustered(10, 9, 2);
  Hits hits;
  CHECK(report_of([&](const Call& call) { hits = index.search(queries, 5, {}, call); }).probes ==
        60);
  CHECK(Reference(index, queries, 5, {.probes = 6}).accepts(hits));
}

// Rows of an odd number of bytes are picked byte by byte, and their results word by word.
DEVICE_CASE("small later rounds") {
  const UselessCodes useless;
  const Index index = Index::load(Context(device), useless.saved);
  const Matrix queries = UselessCodes::queries(GPUANN_TYPE_I8);
  Hits hits;
  const auto search = [&](const Call& call) {
    hits = index.search(queries, UselessCodes::kHits, {}, call);
  };
  CHECK(UselessCodes::went_on(
      report_of(search, all_in(is_gpu(device) ? Memory::gpu : Memory::host))));
  CHECK(
      hits.ids ==
      Context("cpu").knn(GPUANN_METRIC_COSINE, useless.vectors, queries, UselessCodes::kHits).ids);
}

// The larger batch is the least that a GPU prunes.
DEVICE_CASE("small exact scans of gathered rows") {
  const Context context(device);
  const Matrix vectors = clustered(4500, 1024, 1);
  Index built(
      Context("cpu"), vectors.dimension,
      {.lists = 3, .subquantizers = 1, .bits = 4, .refine = GPUANN_ON, .rotation = GPUANN_OFF});
  built.train(vectors.slice(0, 60));
  built.add(vectors);
  const Index index = built.copy_to(context);
  const Ids allowed = without(sequence(vectors.rows), sequence(400, 0, 11));
  const Filter filter(context, GPUANN_FILTER_ALLOW_IDS, allowed);
  for (const int64_t batch : {2, 128}) {
    const Matrix queries = clustered(batch, vectors.dimension, 2);
    CHECK(BruteForce(GPUANN_METRIC_L2, vectors.gather(allowed), queries, 3, allowed, 4)
              .accepts(index.search(queries, 3, {.filter = filter.get(), .recall = 1})));
  }
}

// Tenants fill part of a tile or several, and their queries tiles of each width.
DEVICE_CASE("small grouped scans of each type of vector") {
  const Context context(device);
  const Tuples tuples = tenants_of_sizes({300, 129, 33, 5, 0});
  const Ids tenants = repeated({3, 135, 40, 20, 2});
  for (const auto& [type, dimension, metric] : {std::tuple{GPUANN_TYPE_F32, 200, GPUANN_METRIC_L2},
                                                {GPUANN_TYPE_F32, 37, GPUANN_METRIC_INNER_PRODUCT},
                                                {GPUANN_TYPE_F16, 131, GPUANN_METRIC_COSINE},
                                                {GPUANN_TYPE_I8, 133, GPUANN_METRIC_L2}}) {
    NOTE("vectors of type ", type, " and dimension ", dimension);
    Index index(context, dimension,
                {.kind = GPUANN_KIND_FLAT, .metric = metric, .vector_type = type, .attributes = 1});
    add_tuples(index, clustered(std::ssize(tuples), dimension, 1), sequence(std::ssize(tuples)),
               tuples);
    const Matrix queries = clustered(std::ssize(tenants), dimension, 2);
    CHECK(finds_each_tenant(context, index, tuples, queries, tenants, 10));
  }
}

// Rounding then rules out few rows or none, and the rest are scored exactly.
DEVICE_CASE("small grouped scans of ties and of extreme values") {
  const Context context(device);
  const Tuples tuples = tenants_of_sizes({400, 60});
  const Ids tenants = repeated({2, 2});
  for (const int32_t metric : {GPUANN_METRIC_L2, GPUANN_METRIC_INNER_PRODUCT}) {
    for (const auto& [scale, offset] :
         {std::pair{0.0F, 1.0F}, {1.0F, 1e4F}, {1e18F, 0.0F}, {1e-22F, 0.0F}}) {
      NOTE("metric ", metric, ", scale ", scale, " and offset ", offset);
      Index index(context, 12, {.kind = GPUANN_KIND_FLAT, .metric = metric, .attributes = 1});
      add_tuples(index, scaled(normal(460, 12, 1), scale, offset), sequence(460), tuples);
      const Matrix queries = scaled(normal(4, 12, 2), scale, offset);
      CHECK(finds_each_tenant(context, index, tuples, queries, tenants, scale == 0 ? 5 : 70));
    }
  }
}

// Naming a scan sends the wide predicates to a mask, or to a test in the scan. Without vectors the
// narrow ones have their codes scored.
DEVICE_CASE("small searches with predicates by each way and code") {
  const Context context(device);
  Random random(1);
  const Matrix vectors = clustered(900, 16, 1);
  const Ids ids = sequence(vectors.rows);
  const Tuples tuples = random_tuples(vectors.rows, 3, random);
  std::vector<Predicate> predicates = {{}, {{1, GPUANN_COMPARE_IS_NOT_NULL}}};
  while (predicates.size() < 12) predicates.push_back(random_predicate(3, random));
  const Predicates made(context, predicates);
  for (const gpuann_index_options& options :
       {gpuann_index_options{.lists = 4, .subquantizers = 4, .bits = 4, .attributes = 3},
        {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 4, .second_list = GPUANN_ON, .attributes = 3}}) {
    Index model(Context("cpu"), vectors.dimension, options);
    model.train(vectors);
    Index index = model.copy_to(context);
    add_tuples(index, vectors, ids, random_tuples(vectors.rows, 3, random));
    set_tuples(index, ids, tuples);
    CHECK((read_tuples(index, ids) == tuples));
    for (const int32_t scan : {GPUANN_SCAN_LIST_MAJOR, GPUANN_SCAN_QUERY_MAJOR}) {
      const Hits hits = index.search(clustered(12, 16, 2), 10,
                                     {.probes = 2, .scan = scan, .predicates = made.get()});
      CHECK(well_formed(hits, GPUANN_METRIC_L2));
      CHECK(keeps_to(hits, predicates, ids, tuples));
    }
  }
}

TEST_CASE("cuda: small calls with buffers in GPU memory") {
  Trial trial = small_trial(16, 8);
  trial.memory = Memory::gpu_unaligned;
  CHECK(agrees("cuda", trial));

  const Context context("cuda");
  const Call call = all_in(Memory::gpu_unaligned);
  CHECK(searches_exactly(context, GPUANN_METRIC_L2, as_type(clustered(300, 16, 1), GPUANN_TYPE_F16),
                         clustered(5, 16, 2), 10, call));
  CHECK(every_method_selects(context, awkward_rows(3, 1000, 3), 10, call));
}

TEST_SUITE_END();

}  // namespace gpuann::test
