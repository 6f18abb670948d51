// Files that were made by a release, and that every later one must read. They are never made again.
// The make.py beside them says what they hold.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <utility>

#include "tests/format/support.hpp"
#include "tests/support/attributes.hpp"

namespace gpuann::test {
namespace {

constexpr const char* kReleaseFolders = "tests/format/release-";  // tests run from the root
constexpr std::initializer_list<const char*> kKeptByFirstRelease = {
    "1.0/flat-l2",         "1.0/flat-product-f16", "1.0/flat-cosine",
    "1.0/l2-8-bits",       "1.0/product-5-bits",   "1.0/cosine-7-bits",
    "1.0/rotated-6-bits",  "1.0/refine-f32",       "1.0/refine-f16-cosine-rotated",
    "1.0/search-defaults", "1.0/from-faiss",       "1.0/untrained-with-rows"};
constexpr std::initializer_list<const char*> kKeptSince = {"1.1/scalar-1-bit",
                                                           "1.1/scalar-4-bits-two-lists",
                                                           "1.1/scalar-5-bits-product",
                                                           "1.1/scalar-8-bits-cosine",
                                                           "1.1/auto",
                                                           "1.1/auto-int8-recall",
                                                           "1.1/auto-untrained-with-rows",
                                                           "1.1/pq-two-lists",
                                                           "1.1/flat-attributes"};

// One index of a release, and what was written down of it before it was saved.
class Kept {
 public:
  explicit Kept(const std::string& name) : stem_(kReleaseFolders + name) {
    std::ifstream file(stem_ + ".txt");
    if (!file) throw std::runtime_error("cannot read " + stem_ + ".txt");
    std::string key;
    while (file >> key) std::getline(file, lines_[key]);
  }

  std::string index_path() const { return stem_ + ".gpuann"; }
  std::string model_path() const { return stem_ + ".model"; }

  template <class Number, class Parsed = Number>
  std::vector<Number> numbers(const std::string& key) const {
    std::istringstream line(lines_.at(key));
    return {std::istream_iterator<Parsed>(line), std::istream_iterator<Parsed>()};
  }

  template <class Number = int32_t>
  Number number(const std::string& key) const {
    return numbers<Number>(key).at(0);
  }

  Ids ids() const { return numbers<int64_t>("ids"); }

  Matrix matrix(const std::string& key) const {
    const Floats values = numbers<float>(key);
    return {std::ssize(values) / number("dimension"), number("dimension"), values};
  }

  Encoded encoded() const {
    return {numbers<uint32_t>("lists_of_rows"), numbers<uint8_t, uint32_t>("codes"),
            numbers<uint8_t, uint32_t>("stored")};
  }

  Tuples tuples() const {
    const Ids values = numbers<int64_t>("values");
    const Ids nulls = numbers<int64_t>("nulls");
    Tuples tuples(ids().size());
    for (size_t at = 0; at < values.size(); ++at) {
      auto& value = tuples[at / number("attributes")].emplace_back();
      if (nulls[at] == 0) value = values[at];
    }
    return tuples;
  }

 private:
  std::string stem_;
  std::map<std::string, std::string> lines_;
};

// To within a share of the largest of them.
Verdict are_near(const Floats& found, const Floats& expected, float share) {
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  const auto near = [&](float a, float b) { return std::abs(a - b) <= share * largest; };
  if (std::ranges::equal(found, expected, near)) return {};
  return failure(listed(found), " is not ", listed(expected));
}

void check_kept_options(const Index& index, const Kept& kept) {
  const gpuann_index_options options = index.options();
  const gpuann_index_info info = index.info();
  const std::map<std::string, int32_t> found = {{"dimension", info.dimension},
                                                {"trained", info.trained},
                                                {"rotated", info.rotated},
                                                {"kind", options.kind},
                                                {"metric", options.metric},
                                                {"lists", options.lists},
                                                {"subquantizers", options.subquantizers},
                                                {"bits", options.bits},
                                                {"refine", options.refine},
                                                {"vector_type", options.vector_type},
                                                {"probes", options.probes},
                                                {"rerank", options.rerank},
                                                {"scoring_type", options.scoring_type},
                                                {"precomputed_terms", options.precomputed_terms},
                                                {"id_storage", options.id_storage},
                                                {"vector_storage", options.vector_storage},
                                                {"distribution", options.distribution},
                                                {"rotation", options.rotation}};
  for (const auto& each : found) {
    NOTE(each.first);
    CHECK(each.second == kept.number(each.first));
  }
  CHECK(options.expected_rows == kept.number<int64_t>("expected_rows"));
  CHECK(options.seed == kept.number<uint64_t>("seed"));
}

void check_kept_rows(const Index& index, const Kept& kept) {
  const Ids ids = kept.ids();
  REQUIRE(!ids.empty());
  CHECK(index.info().rows == std::ssize(ids));
  CHECK(are_near(index.read(ids).values, kept.matrix("read").values, 1e-5F));

  const Matrix queries = kept.matrix("queries");
  const Hits all = index.search(queries, std::ssize(ids), {.probes = kAllProbes});
  CHECK(sorted(all.ids_of(0)) == sorted(ids));

  // With the saved defaults, which the owner named and which leave some lists out.
  const Ids expected = kept.numbers<int64_t>("hits");
  const Hits hits = index.search(queries, std::ssize(expected) / queries.rows);
  CHECK(hits.ids == expected);
  CHECK(are_near(hits.distances, kept.numbers<float>("distances"), 0.02F));
}

void check_kept_additions(const Index& index, const Kept& kept) {
  const gpuann_index_options options = index.options();
  CHECK(options.recall == kept.number<double>("recall"));
  CHECK(options.components == kept.number("components"));
  CHECK(options.second_list == kept.number("second_list"));
  CHECK(options.attributes == kept.number("attributes"));
  CHECK(index.info().model_fingerprint == kept.number<uint64_t>("fingerprint"));
  if (options.attributes != 0) CHECK((read_tuples(index, kept.ids()) == kept.tuples()));
}

TEST_SUITE_BEGIN("released");

EVERY_DEVICE_CASE("an index from a later release is whole, also from its model and encoded rows") {
  const Context context(device);
  for (const char* name : kKeptSince) {
    NOTE(name);
    const Kept kept(name);
    const Index loaded = load_file(context, kept.index_path());
    Index rebuilt = load_file(context, kept.model_path());
    if (kept.number("attributes") != 0) {
      add_tuples(rebuilt, kept.encoded(), kept.ids(), kept.tuples());
    } else {
      rebuilt.add_encoded(kept.encoded(), kept.ids());
    }
    for (const Index* index : {&loaded, &std::as_const(rebuilt)}) {
      check_kept_options(*index, kept);
      check_kept_rows(*index, kept);
      check_kept_additions(*index, kept);
      CHECK(index->save() == read_file(kept.index_path()));
    }
  }
}

EVERY_DEVICE_CASE("an index from release 1.0 has its options and rows and answers") {
  const Context context(device);
  for (const char* name : kKeptByFirstRelease) {
    NOTE(name);
    const Kept kept(name);
    const Index index = load_file(context, kept.index_path());
    check_kept_options(index, kept);
    check_kept_rows(index, kept);
    CHECK(index.save() == read_file(kept.index_path()));  // so that release 1.0 can read it again
  }
}

EVERY_DEVICE_CASE("a model and encoded rows from release 1.0 rebuild their index") {
  const Context context(device);
  for (const char* name : kKeptByFirstRelease) {
    NOTE(name);
    const Kept kept(name);
    Index index = load_file(context, kept.model_path());
    check_kept_options(index, kept);
    CHECK(index.info().rows == 0);
    index.add_encoded(kept.encoded(), kept.ids());
    check_kept_rows(index, kept);
    CHECK(index.save() == read_file(kept.index_path()));
  }
}

EVERY_DEVICE_CASE("vectors that release 1.0 stored in fp32 give the answers of brute force") {
  const Context context(device);
  for (const char* name : {"1.0/flat-l2", "1.0/flat-cosine", "1.0/refine-f32"}) {
    NOTE(name);
    const Kept kept(name);
    const Matrix queries = kept.matrix("queries");
    const BruteForce truth(kept.number("metric"), kept.matrix("given"), queries, 10, kept.ids());
    const Index index = load_file(context, kept.index_path());
    CHECK(truth.accepts(index.search(queries, 10, {.probes = kAllProbes})));
  }
}

TEST_CASE("an index from release 1.0 gains the default recall unless its owner named probes") {
  const Context context("cpu");
  for (const char* name : kKeptByFirstRelease) {
    NOTE(name);
    CHECK(load_file(context, Kept(name).index_path()).options().recall == 0);
  }
  const Kept kept("1.0/untrained");
  const Index index = load_file(context, kept.index_path());
  CHECK(index.options().recall == 0.95);
  CHECK(index.save() == read_file(kept.index_path()));
}

TEST_CASE("the fingerprints that hosts have stored stay the same") {
  const Context context("cpu:reference");
  const auto fingerprint = [&](const char* name) {
    return load_file(context, Kept(name).model_path()).info().model_fingerprint;
  };
  CHECK(fingerprint("1.0/flat-product-f16") == 0x6f23c85c55e6c22eU);
  CHECK(fingerprint("1.0/product-5-bits") == 0xed315510f6ea4a9eU);
  CHECK(fingerprint("1.0/refine-f16-cosine-rotated") == 0xf40ab0c86f54654dU);
  CHECK(fingerprint("1.0/from-faiss") == 0xe998d4c3aeb603dbU);
}

TEST_CASE("a model from release 1.0 encodes a vector as it did then") {
  const Context context("cpu:reference");
  for (const char* name : kKeptByFirstRelease) {
    NOTE(name);
    const Kept kept(name);
    const Encoded rows = load_file(context, kept.model_path()).encode(kept.matrix("given"));
    CHECK(rows.lists == kept.encoded().lists);
    if (kept.number("trained") == 1) CHECK(rows.codes == kept.encoded().codes);
    // Normalising may round otherwise on another processor.
    if (kept.number("metric") != GPUANN_METRIC_COSINE) CHECK(rows.stored == kept.encoded().stored);
  }
}

EVERY_DEVICE_CASE("an untrained index from release 1.0 can be trained and filled") {
  const Kept kept("1.0/untrained");
  Index index = load_file(Context(device), kept.index_path());
  check_kept_options(index, kept);
  CHECK(index.save() == read_file(kept.index_path()));
  CHECK(index.save(GPUANN_FORMAT_MODEL) == read_file(kept.model_path()));
  const Matrix vectors = clustered(100, kept.number("dimension"), 1);
  index.train(vectors);
  index.add(vectors);
  CHECK(index.search(vectors.slice(0, 1), 100, {.probes = kAllProbes}).counts == Ids{100});
}

TEST_SUITE_END();

}  // namespace
}  // namespace gpuann::test
