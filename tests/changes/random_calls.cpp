// Seeded runs of random calls, each checked against maps from id to vector and to attributes.
#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "tests/support/attributes.hpp"
#include "tests/support/cases.hpp"

namespace gpuann::test {
namespace {

constexpr int32_t kDimension = 16;
constexpr int64_t kIdRange = 1500;  // small, so that ids meet again

class Run {
 public:
  Run(const std::string& device, const Layout& layout, uint64_t seed)
      : device_(device),
        context_(layout.devices),
        index_(context_, kDimension, layout.options),
        random_(seed),
        attributes_(layout.options.attributes) {
    if (layout.options.refine != GPUANN_ON) index_.train(clustered(300, kDimension, seed));
    choose_filter();
  }

  // Makes one call, and checks what it gives.
  void step() {
    using Step = std::pair<const char*, void (Run::*)()>;
    static constexpr std::array kSteps = {
        Step{"add", &Run::add},
        Step{"upsert", &Run::upsert},
        Step{"upsert", &Run::upsert},
        Step{"add encoded", &Run::upsert_encoded},
        Step{"remove", &Run::remove},
        Step{"remove", &Run::remove},
        Step{"set attributes", &Run::set_attributes},
        Step{"search with predicates", &Run::search_with_predicates},
        Step{"search with predicates", &Run::search_with_predicates},
        Step{"bad upsert", &Run::fail_to_upsert},
        Step{"bad add", &Run::fail_to_add},
        Step{"cancelled change", &Run::cancel_change},
        Step{"search", &Run::search},
        Step{"filtered search", &Run::search_with_filter},
        Step{"filtered search", &Run::search_with_filter},
        Step{"new filter", &Run::choose_filter},
        Step{"cursor", &Run::exhaust_cursor},
        Step{"move", &Run::move},
        Step{"retrain", &Run::retrain},
    };
    const Step& chosen = kSteps.at(random_.below(kSteps.size()));
    history_ += text(history_.empty() ? "" : ", ", chosen.first);
    NOTE("calls so far: ", history_);
    (this->*chosen.second)();
    REQUIRE(index_.info().rows == contents_.rows());
    if (random_.below(4) != 0) return;
    REQUIRE(holds(device_, index_, contents_));
    if (attributes_ != 0)
      REQUIRE((read_tuples(index_, contents_.ids()) == tuples_of(contents_.ids())));
  }

 private:
  // Some are absent, and some repeated.
  Ids random_ids() {
    Ids ids(random_.pick<int64_t>({0, 1, 1, 2, 31, 65, 400, 2000}));
    for (int64_t& id : ids) id = random_.below(kIdRange);
    return ids;
  }

  Matrix random_rows(int64_t rows) {
    const auto clusters = random_.pick<int64_t>({1, 20});
    return clustered(rows, kDimension, random_.bits(), clusters);
  }

  Ids allowed() const { return without(contents_.ids(), denied_); }

  Tuples tuples_of(const Ids& ids) const {
    Tuples tuples;
    for (const int64_t id : ids) tuples.push_back(tuples_.at(id));
    return tuples;
  }

  // For rows that are about to be written. Gives none if they are to be written without.
  std::optional<Tuples> new_tuples(const Ids& ids) {
    const bool given = attributes_ != 0 && random_.below(4) != 0;
    const Tuples tuples = given ? random_tuples(std::ssize(ids), attributes_, random_)
                                : Tuples(ids.size(), Tuple(attributes_));
    const Ids held = contents_.ids();
    for (size_t i = 0; i < ids.size(); ++i) {
      if (given || !std::ranges::binary_search(held, ids[i])) tuples_[ids[i]] = tuples[i];
    }
    return given ? std::optional(tuples) : std::nullopt;
  }

  void add() {
    Ids ids = without(sorted(random_ids()), contents_.ids());
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
    const Matrix rows = random_rows(std::ssize(ids));
    if (const auto tuples = new_tuples(ids)) {
      add_tuples(index_, rows, ids, *tuples);
    } else {
      index_.add(rows, ids);
    }
    contents_.upsert(rows, ids);
  }

  void upsert() {
    const Ids ids = random_ids();
    const Matrix rows = random_rows(std::ssize(ids));
    const auto tuples = new_tuples(ids);
    const int64_t replaced =
        tuples ? add_tuples(index_, rows, ids, *tuples, GPUANN_ON) : index_.upsert(rows, ids);
    REQUIRE(replaced == contents_.upsert(rows, ids));
  }

  void upsert_encoded() {
    const Ids ids = random_ids();
    const Matrix rows = random_rows(std::ssize(ids));
    if (const auto tuples = new_tuples(ids)) {
      add_tuples(index_, index_.encode(rows), ids, *tuples, GPUANN_ON);
    } else {
      index_.add_encoded(index_.encode(rows), ids, GPUANN_ON);
    }
    contents_.upsert(rows, ids);
  }

  void remove() {
    const Ids ids = random_.below(10) == 0 ? contents_.ids() : random_ids();
    REQUIRE(index_.remove(ids) == contents_.remove(ids));
  }

  void set_attributes() {
    if (attributes_ == 0) return;
    const Ids ids = random_ids();
    const Tuples tuples = random_tuples(std::ssize(ids), attributes_, random_);
    const auto which = static_cast<uint32_t>(random_.below(1 << attributes_));
    Bytes found;
    set_tuples(index_, ids, tuples, which, &found);
    const Ids held = contents_.ids();
    for (size_t i = 0; i < ids.size(); ++i) {
      REQUIRE((found[i] == 1) == std::ranges::binary_search(held, ids[i]));
      for (int32_t a = 0; a < attributes_ && found[i] == 1; ++a) {
        if ((which >> a & 1U) != 0) tuples_[ids[i]][a] = tuples[i][a];
      }
    }
  }

  void fail_to_upsert() {
    Ids ids = random_ids();
    ids.push_back(kIdRange);
    Matrix rows = random_rows(std::ssize(ids));
    rows.values.back() = kNaN;
    REQUIRE(REFUSED(index_.upsert(rows, ids), text("row ", rows.rows - 1)));
  }

  // These two fail only when their rows have been written, or marked.
  void fail_to_add() {
    Ids ids = sequence(1 + random_.below(400), kIdRange);
    ids.push_back(kIdRange);
    const Matrix rows = random_rows(std::ssize(ids));
    if (attributes_ == 0) {
      REQUIRE(REFUSED(index_.add(rows, ids), "is repeated"));
    } else {
      REQUIRE(REFUSED(add_tuples(index_, rows, ids, random_tuples(rows.rows, attributes_, random_)),
                      "is repeated"));
    }
  }

  void cancel_change() {
    Ids ids = random_ids();
    ids.push_back(0);
    Progress at_end = [](int64_t done, int64_t total) { return done == total; };
    const Call call = reporting_to(at_end);
    if (random_.below(2) == 0) {
      REQUIRE(FAILS(GPUANN_CANCELLED, index_.remove(ids, call)));
    } else {
      REQUIRE(FAILS(GPUANN_CANCELLED, index_.upsert(random_rows(std::ssize(ids)), ids, call)));
    }
  }

  // With every list probed and every row re-ranked, stored fp32 vectors give the exact answer.
  void check_search(const Ids& ids, const gpuann_filter* filter) {
    const Matrix queries = random_rows(random_.pick<int64_t>({1, 3, 80}));
    const auto k = random_.pick<int64_t>({1, 10, 100});
    const std::vector<int32_t> scans = scans_of(device_);
    const int32_t scan = scans.at(random_.below(std::ssize(scans)));
    NOTE(queries.rows, " queries, k ", k, ", ", scan_name(scan), " scan of ", describe(index_));
    const Hits hits =
        index_.search(queries, k, {.probes = kAllProbes, .scan = scan, .filter = filter});
    REQUIRE(well_formed(hits, index_.options().metric));
    REQUIRE(hits.counts == Ids(queries.rows, std::min(k, std::ssize(ids))));
    REQUIRE(without(without(hits.ids, ids), {-1}) == Ids{});

    const gpuann_index_options options = index_.options();
    if (index_.info().vector_bytes != kDimension * sizeof(float) || ids.empty()) return;
    const int32_t rerank = options.refine == GPUANN_ON ? kIdRange : 0;
    REQUIRE(BruteForce(options.metric, contents_.vectors(ids), queries, k, ids, 3)
                .accepts(index_.search(queries, k, {0, kAllProbes, rerank, scan, filter})));
  }

  void search() { check_search(contents_.ids(), nullptr); }
  void search_with_filter() { check_search(allowed(), filter_->get()); }

  void search_with_predicates() {
    if (attributes_ == 0) return;
    const Matrix queries = random_rows(random_.pick<int64_t>({1, 3, 20}));
    std::vector<Predicate> predicates(random_.pick<int64_t>({1, queries.rows}));
    for (Predicate& each : predicates) each = random_predicate(attributes_, random_);
    const bool filtered = random_.below(2) == 0;
    const Ids ids = filtered ? allowed() : contents_.ids();
    const Hits hits =
        index_.search(queries, random_.pick<int64_t>({1, 10, kIdRange}),
                      {.probes = random_.pick({0, 1, kAllProbes}),
                       .scan = random_.pick({0, GPUANN_SCAN_LIST_MAJOR, GPUANN_SCAN_QUERY_MAJOR}),
                       .filter = filtered ? filter_->get() : nullptr,
                       .predicates = Predicates(context_, predicates).get()});
    REQUIRE(well_formed(hits, index_.options().metric));
    REQUIRE(keeps_to(hits, predicates, ids, tuples_of(ids)));
  }

  // It stays through the calls that follow.
  void choose_filter() {
    const Ids named = sorted(random_ids());
    const int32_t kind = random_.pick({GPUANN_FILTER_ALLOW_IDS, GPUANN_FILTER_ALLOW_BITS,
                                       GPUANN_FILTER_DENY_IDS, GPUANN_FILTER_DENY_BITS});
    const bool denies = kind == GPUANN_FILTER_DENY_IDS || kind == GPUANN_FILTER_DENY_BITS;
    denied_ = denies ? named : without(sequence(kIdRange), named);
    filter_.emplace(context_, kind, named);
  }

  void exhaust_cursor() {
    Cursor cursor(index_, random_rows(1), {.filter = filter_->get()});
    REQUIRE(sorted(cursor.rest(1 + random_.below(300))) == allowed());
  }

  void move() {
    index_ = random_.below(2) == 0 ? Index::load(context_, index_.save())
                                   : index_.copy_to(Context("cpu")).copy_to(context_);
  }

  void retrain() {
    if (index_.options().refine != GPUANN_ON || contents_.rows() < 100) return;
    index_.retrain({.lists = static_cast<int32_t>(1 + random_.below(20))});
  }

  std::string device_;
  Context context_;
  Index index_;
  Random random_;
  int32_t attributes_;
  std::map<int64_t, Tuple> tuples_;  // also of ids that have gone
  Contents contents_{normal(0, kDimension, 1), {}};
  std::optional<Filter> filter_;
  Ids denied_;
  std::string history_;
};

}  // namespace

TEST_SUITE_BEGIN("changes");

DEVICE_CASE("random calls agree with a map from id to vector") {
  uint64_t seed = 0;
  for (Layout layout : every_layout(device)) {
    NOTE("seed ", ++seed);
    layout.options.attributes = static_cast<int32_t>(seed % 4);
    Run run(device, layout, seed);
    for (int step = 0; step < 150; ++step) run.step();
  }
}

TEST_SUITE_END();

}  // namespace gpuann::test
