// What training chooses for scalar codes and for GPUANN_KIND_AUTO, and what it leaves as named.
#include <algorithm>
#include <cmath>

#include "tests/scalar/judging.hpp"

namespace gpuann::test {
namespace {

gpuann_index_options trained_on(const Context& context, const Matrix& rows,
                                const gpuann_index_options& options) {
  Index index(context, rows.dimension, options);
  index.train(rows);
  return index.options();
}

Ids shape_in(const gpuann_index_options& options) {
  return {options.lists, options.components, options.bits, options.second_list};
}

}  // namespace

TEST_SUITE_BEGIN("scalar choices");

DEVICE_CASE("scalar codes keep the components that the rows need") {
  const Context context(device);
  const gpuann_index_options refined{
      .kind = GPUANN_KIND_IVF_SCALAR, .lists = 100, .refine = GPUANN_ON};
  CHECK(trained_on(context, low_rank(3000, 300, 1, 30), refined).components == 64);
  CHECK(trained_on(context, low_rank(3000, 300, 1, 120, 0.02F), refined).components == 128);

  const Matrix structureless = normal(3000, 300, 1);
  const gpuann_index_options coarse = trained_on(context, structureless, refined);
  const gpuann_index_options fine =
      trained_on(context, structureless, {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 100});
  CHECK(coarse.components == 300);
  CHECK(fine.components == 300);
  CHECK(coarse.bits <= 4);
  CHECK(fine.bits > coarse.bits);

  // Among a few rows, those of each small cluster are easy to find.
  const Matrix small_clusters = clustered(8000, 300, 1, 500, 0.05F);
  CHECK(trained_on(context, small_clusters, {.kind = GPUANN_KIND_AUTO, .lists = 900}).components ==
        300);

  // Too few rows show nothing.
  CHECK(trained_on(context, low_rank(300, 300, 1, 30), refined).components == 300);
}

TEST_CASE("rows that span fewer directions than are kept lose nothing to the projection") {
  for (const int64_t count : {3, 40, 700}) {
    const Matrix rows = low_rank(count, 100, 1, 5, 0);
    const Index index =
        Index::build(Context("cpu"), rows,
                     {.kind = GPUANN_KIND_IVF_SCALAR, .lists = 1, .bits = 8, .components = 90});
    const Matrix decoded = Index::load(Context("cpu"), index.save()).read(sequence(count));
    double worst = 0;
    for (size_t i = 0; i < rows.values.size(); ++i)
      worst = std::max<double>(worst, std::abs(decoded.values[i] - rows.values[i]));
    CHECK(worst < 0.15);
  }
}

DEVICE_CASE("the default scalar codes reach their recall") {
  const Matrix rows = low_rank(5000, 160, 1, 24, 0.3F);
  const Matrix queries = low_rank(150, 160, 2, 24, 0.3F);
  for (const int32_t metric : kMetrics) {
    const BruteForce truth(metric, rows, queries, 10);
    for (const int32_t refine : {0, GPUANN_OFF}) {
      const Index index =
          Index::build(Context(device), rows,
                       {.kind = GPUANN_KIND_AUTO, .metric = metric, .lists = 64, .refine = refine});
      NOTE(describe(index), ", ", index.options().components, " components");
      CHECK(truth.recall_of(index.search(queries, 10)) >= (refine == 0 ? 0.95 : 0.92));
      if (refine == 0)
        CHECK(truth.recall_of(index.search(queries, 10, {.probes = kAllProbes, .rerank = 30})) >=
              0.98);
    }
  }
}

DEVICE_CASE("an automatic index chooses afresh at each training") {
  const Context context(device);
  Index index(context, 100, {.kind = GPUANN_KIND_AUTO});
  CHECK(index.options().refine == GPUANN_ON);
  CHECK(shape_in(index.options()) == Ids{0, 0, 0, 0});
  CHECK(index.info().code_bytes == 0);

  index.train(normal(100, 100, 1));
  CHECK(shape_in(index.options()) == Ids{2, 100, 4, GPUANN_OFF});
  const Matrix rows = low_rank(5000, 100, 1, 10, 0.01F);
  index.train(rows);
  CHECK(shape_in(index.options()) == Ids{is_gpu(device) ? 128 : 64, 64, 4, GPUANN_ON});
  CHECK(index.options().expected_rows == 5000);
  CHECK(index.info().code_bytes == 2 * (64 * 4 / 8 + 8) + 4);

  index.add(normal(1500, 100, 2));
  Index loaded = Index::load(context, index.save()).copy_to(context);
  CHECK(shape_in(loaded.options()) == shape_in(index.options()));
  loaded.retrain();
  CHECK(loaded.options().kind == GPUANN_KIND_AUTO);
  CHECK(loaded.options().lists == 32);
  CHECK(loaded.options().components == 100);
}

DEVICE_CASE("an automatic index has the lists that suit its device") {
  const Matrix rows = normal(20'000, 2, 1);
  CHECK(
      trained_on(Context(device), rows, {.kind = GPUANN_KIND_AUTO, .expected_rows = 4000}).lists ==
      (is_gpu(device) ? 128 : 64));
  CHECK(trained_on(Context(device), rows.slice(0, 100),
                   {.kind = GPUANN_KIND_AUTO, .expected_rows = INT64_MAX})
            .lists == 2);
}

TEST_CASE("what was named outlasts retraining and saving") {
  const Context context("cpu");
  const Matrix rows = low_rank(3000, 100, 1, 10, 0.01F);
  Index index = Index::build(
      context, rows, {.kind = GPUANN_KIND_AUTO, .lists = 20, .bits = 3, .second_list = GPUANN_OFF});
  index = Index::load(context, index.save());
  index.retrain();
  CHECK(shape_in(index.options()) == Ids{20, 64, 3, GPUANN_OFF});
  index.retrain({.components = 17, .second_list = GPUANN_ON});
  index.retrain();
  CHECK(shape_in(index.options()) == Ids{20, 17, 3, GPUANN_ON});
  CHECK(REFUSED(index.copy_to(context, {.components = 18}), "components", "fixed"));
  CHECK(REFUSED(index.retrain({.components = 101}), "components", "100"));
}

DEVICE_CASE("retraining changes the kind of code") {
  const Matrix rows = clustered(1200, 24, 1);
  const Contents contents(rows, sequence(rows.rows));
  Index index = Index::build(Context(device), rows, {.bits = 4, .refine = GPUANN_ON});
  index.retrain({.kind = GPUANN_KIND_AUTO});
  CHECK(shape_in(index.options()) == Ids{32, 24, 8, GPUANN_ON});
  CHECK(index.options().subquantizers == 0);
  CHECK(holds(device, index, contents));

  index.retrain({.kind = GPUANN_KIND_IVF_PQ, .lists = 4, .bits = 5});
  CHECK(shape_in(index.options()) == Ids{4, 0, 5, GPUANN_OFF});
  CHECK(holds(device, index, contents));
  CHECK(REFUSED(index.retrain({.kind = GPUANN_KIND_FLAT}), "kind", "fixed"));
}

TEST_CASE("a scalar model follows its seed and not the threads") {
  const Matrix rows = low_rank(2500, 200, 1, 20);
  const auto fingerprint = [&](int32_t threads, uint64_t seed) {
    Index index(Context("cpu", {.threads = threads}), 200,
                {.kind = GPUANN_KIND_AUTO, .lists = 1, .seed = seed});
    index.train(rows);
    return index.info().model_fingerprint;
  };
  CHECK(fingerprint(1, 1) == fingerprint(3, 1));
  CHECK(fingerprint(1, 1) != fingerprint(1, 2));
}

TEST_CASE("each kind checks its own options and ignores the others") {
  const Context context("cpu");
  const auto made = [&](const gpuann_index_options& options) {
    return Index(context, 8, options).options();
  };
  CHECK(REFUSED(made({.kind = GPUANN_KIND_IVF_SCALAR, .bits = 9}), "bits", "1 to 8"));
  CHECK(REFUSED(made({.bits = 3}), "bits", "4 to 8"));
  CHECK(REFUSED(made({.kind = GPUANN_KIND_AUTO, .components = 9}), "components", "1 to 8"));
  CHECK(REFUSED(made({.second_list = 2}), "second_list"));
  CHECK(REFUSED(made({.vector_type = GPUANN_TYPE_U8}), "vector_type"));
  CHECK(REFUSED(made({.scoring_type = GPUANN_TYPE_I8}), "scoring_type"));
  CHECK(REFUSED(made({.kind = GPUANN_KIND_IVF_SCALAR, .rerank = 5}), "stores no vectors"));
  CHECK(made({.kind = GPUANN_KIND_AUTO, .rerank = 5}).rerank == 5);
  CHECK(made({.kind = GPUANN_KIND_IVF_SCALAR, .subquantizers = 4}).subquantizers == 0);
  CHECK(shape_in(made({.components = 4})) == Ids{0, 0, 8, GPUANN_OFF});
  CHECK(shape_in(made({.kind = GPUANN_KIND_FLAT, .components = 4, .second_list = GPUANN_ON})) ==
        Ids{0, 0, 0, 0});
  CHECK(REFUSED(Index(context, 8, {.kind = GPUANN_KIND_AUTO, .lists = 5}).train(normal(4, 8, 1)),
                "at least 5"));
}

TEST_SUITE_END();

}  // namespace gpuann::test
