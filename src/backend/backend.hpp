// The interface that cpu/ and cuda/ implement. Arguments have been validated, and failures are
// thrown as Error or std::bad_alloc. A span is always in host memory.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpuann.h"
#include "src/backend/evidence.hpp"
#include "src/backend/model.hpp"
#include "src/backend/predicate.hpp"
#include "src/backend/rows.hpp"
#include "src/base/call.hpp"
#include "src/base/pieces.hpp"

namespace gpuann {

constexpr int32_t kPageRows = 64;  // lists grow by pages of this many rows
constexpr int32_t kMaxDimension = 16384;
constexpr int32_t kMaxLists = 1 << 22;
constexpr int64_t kMaxK = 1 << 17;
constexpr int64_t kMaxRows = int64_t{1} << 30;  // of one Store, with each copy of a row counted

// ---- Training

// The state of k-means, run at once on each sub-vector of `shape`. The lists are trained as a
// single sub-vector.
struct Centres {
  Subspaces shape;
  int32_t count = 0;                // centres of each sub-vector; at most 256 if there are several
  std::vector<float> values;        // [subquantizers][count][width]
  std::vector<int64_t> sizes;       // [subquantizers][count]: points nearest to the centre
  std::vector<double> errors;       // likewise: the sum of their squared distances from it
  int64_t most_points = INT64_MAX;  // a step uses only so many of the first
};

// Training points, as floats on the device.
class Sample {
 public:
  virtual ~Sample() = default;

  // Copies the first out.size() / dimension points.
  virtual void read(std::span<float> out, Call& call) = 0;

  // One step of Lloyd's algorithm: gives each point to its nearest centre, ties to the lower, fills
  // the sizes and errors, and moves each centre that has points to their mean, summed in double.
  virtual void improve(Centres& centres, Call& call) = 0;

  // Keeps only the first `count` points, and takes its nearest centroid from each.
  virtual void keep_residuals(int64_t count, std::span<const float> centroids, Call& call) = 0;
};

// ---- Holding rows

enum class IdStorage : uint8_t {
  device64 = GPUANN_IDS_DEVICE_64,
  device32 = GPUANN_IDS_DEVICE_32,
  host = GPUANN_IDS_HOST,
};

struct StoreOptions {
  int32_t attributes = 0;  // that lie beside each copy's code, and move with it

  // Choices that change memory and speed, but not answers. A device ignores those it has no use
  // for.
  bool half_scoring = true;
  bool precomputed_terms = true;
  bool vectors_on_host = false;
  IdStorage ids = IdStorage::device64;
};

// Lists are dense: a list of n rows has them in slots 0 to n - 1. src/ hands out the slots.
struct Place {
  uint32_t list;
  uint32_t slot;
};

// Where the model spills, a row has two places, in different lists of one Store, and each holds a
// code and the row's id. Its stored vector is kept once, in a row slot, which both places name.
// Those are dense too, and src/ publishes how many it uses as the rows of the list after the last.
struct ListState {
  uint32_t list;
  uint32_t rows;
  bool probed;  // it counts as non-empty: it has rows here, or in another shard
};

// Rows in the form that files hold and devices exchange.
struct EncodedRows {
  std::span<const uint32_t> lists;   // of each row's first copy
  std::span<const uint8_t> codes;    // [row][Model::code_bytes()]
  std::span<const uint8_t> vectors;  // [row][Model::vector_bytes()]
};

// Encoded rows on their way into one Store. A batch holds scratch memory, so a thread may have only
// one for each device, and must not use that device otherwise until the batch is gone. It may
// refer to the rows and to the Call that it was made from.
class Batch {
 public:
  virtual ~Batch() = default;

  virtual std::span<const uint32_t> lists() const = 0;  // [row][copy]

  // Puts the rows at places[row][copy], growing the lists to reach them. Slots past a list's
  // published size are not searched. `row_slots` is empty unless the model spills.
  virtual void write(std::span<const Place> places, std::span<const int64_t> ids,
                     std::span<const uint32_t> row_slots, const Attributes& attributes) = 0;

  // Copies the rows out, so that a replica can store the very same bytes. An empty span is
  // skipped.
  virtual void read(std::span<uint8_t> codes, std::span<uint8_t> vectors) = 0;
};

// Fills `out`, which has room for every row of the batch or for none, as EncodedRows::lists.
inline void copy_first_lists(const Batch& batch, const Model& model, std::span<uint32_t> out) {
  const std::span<const uint32_t> lists = batch.lists();
  const size_t copies = model.copies();
  for (size_t row = 0; row < out.size(); ++row) out[row] = lists[row * copies];
}

// A copy, with its id and attributes, goes to another slot of its list. Either slot may be past the
// published size.
struct Move {
  uint32_t list;
  uint32_t from;
  uint32_t to;
};

// A stored vector goes to another row slot, which the row's copies then name.
struct SlotMove {
  uint32_t from;
  uint32_t to;
  std::array<Place, 2> copies;
};

// Those of row slots are made first. No slot of either sort is both a source and a target.
struct Moves {
  bool empty() const { return of_row_slots.empty() && in_lists.empty(); }

  std::vector<SlotMove> of_row_slots;
  std::vector<Move> in_lists;
};

// Moves, or new attributes, that have all the memory they need, so that several devices can make
// theirs all or none. It holds scratch memory as a Batch does, and may refer to its arguments and
// the Call. src/ makes those of several devices in the order of the devices.
class PreparedChange {
 public:
  virtual ~PreparedChange() = default;

  // It fails only if the device is lost.
  virtual void apply() = 0;
};

// The rows of one Store that a filter allows, with all of their copies.
struct AllowedRows {
  std::span<const uint32_t> counts;  // [list], over all shards: only lists with some are probed
  std::span<const uint32_t> first_words;  // [lists + 1]: where each list starts in `words`
  std::span<const uint64_t> words;        // one a page, its slot i at bit i; 0 past the list's end
};
static_assert(kPageRows == 64);

// AllowedRows as a device wants them; it may refer to their spans. It is used only with the Store
// that made it, and after that changes only once it is refreshed. It may be destroyed after the
// Store.
class Mask {
 public:
  virtual ~Mask() = default;

  // Whether it is known to thin all lists alike, so that a query's rows lie where they would
  // without it.
  bool is_even = false;
};

// What a Store has found out about the rows that pass each predicate of a table, and a filter's
// mask too if there is one. It serves the searches of one call, on one thread, which goes on using
// the Store meanwhile: so it may keep the table and its findings on the device, but must not hold
// what a search would wait for. It may refer to the table, the mask and the Call.
class Matches {
 public:
  virtual ~Matches() = default;

  // [predicate]: about how many distinct rows pass. These only guide the plan, so they may come
  // from a sample, or be too high.
  virtual std::span<const uint32_t> counts() const = 0;

  // Exactly the rows that pass, with all of their copies; only lists that have some in this Store
  // are probed. It is destroyed before the next is made, and before this is.
  virtual std::unique_ptr<Mask> make_mask(uint32_t predicate, Call& call) const = 0;
  virtual double mask_seconds() const = 0;  // about how long that takes
};

// A predicate for each query of a search.
struct Where {
  const PredicateTable* table = nullptr;  // null if the search has no predicates

  // The predicate of each row of the queries, in host memory: so it goes by Search::numbers, as the
  // queries do. Any number of queries may share one, in any order.
  const uint32_t* predicates = nullptr;

  // A Store is given these too. Store::seconds() must go by the two means, and not by `predicates`.
  // If it is given rows_per_query and no table, it is asked about a mask that allows so many rows.
  const Matches* matches = nullptr;  // which it made of `table` and Search::mask
  double rows_per_query = 0;         // that pass, by Matches::counts()
  double queries_per_predicate = 1;

  explicit operator bool() const { return table != nullptr; }
};

// How a GPU scores codes against queries (ADC); gpuann.h describes each way.
enum class Scan : uint8_t {
  fastest = 0,
  list_major = GPUANN_SCAN_LIST_MAJOR,
  query_major = GPUANN_SCAN_QUERY_MAJOR,
  residual_tables = GPUANN_SCAN_RESIDUAL_TABLES,
};

constexpr double kDefaultRecall = 0.95;

// What src/dispatch/ searches for. A Store heeds it in its Evidence, and may leave unlikely
// candidates unscored where both probes and depth are being found.
struct Aim {
  double recall = 0;  // 0 if there is nothing to find
  bool finds_probes =
      false;                 // otherwise Search::probes holds, and the recall is within those lists
  bool finds_depth = false;  // Search::rerank is then the first to try
  bool spills = false;       // see Ivf::spills
  bool clustered = false;    // see is_clustered()

  // For searches with predicates.
  bool fills = false;          // fixed probes are widened for a query whose lists run out of rows
  bool raises_probes = false;  // they are a default, which was chosen for no filter
  bool keeps_to_scan = false;  // the caller named Search::scan, so an exact scan is no substitute

  bool operator==(const Aim&) const = default;
};

// One top-k search of a batch of queries. Hits and candidates are distinct rows: one that is met in
// two lists has the better of its two scores, and counts as found by the earlier probe.
struct Search {
  Rows queries;
  Results results;

  // nprobe, which the store lowers to the non-empty lists. 0 is an exact scan of the stored
  // vectors, at the cost of those that may be found.
  int32_t probes = 0;
  int64_t rerank = 0;  // 0, or the number of best codes, k or more, to re-rank
  Scan scan = Scan::fastest;
  const Mask* mask = nullptr;  // if set, the only rows to find, in a flat store too
  Aim aim{};

  // If set, each query finds only rows that pass its own predicate, and the mask. With probes, that
  // is tested in the scan, and the lists are chosen as if there were no predicate. With none, it is
  // an exact scan of just the rows that pass, however many they are; if the model stores no
  // vectors, their codes are scored, as a scan of every list would. It never comes with
  // `exact_distances`.
  Where where{};

  // For shards, which must agree on the candidates before they re-rank them. If set, with `rerank`
  // 0, it gets the distance to each hit's stored vector: [query][k], in host memory.
  float* exact_distances = nullptr;

  // For rounds, and for the queries that share a plan, in a flat store too. If `numbers` is set,
  // query i of the queries.count has row numbers[i] of the queries and of the results; they ascend.
  // Both arrays are in host memory.
  const uint32_t* numbers = nullptr;
  Evidence* evidence = nullptr;  // [query]; may be null
  int64_t candidates = 0;        // the fewest to draw it from

  // For merged searches. If set, rounds may leave a few rows of the results unfinished, and mark
  // them here, so that the others need not wait.
  std::atomic<bool>* deferred = nullptr;

  double rows_per_probe = 0;  // for Store::seconds(); 0 if queries fall where rows do

  int64_t depth() const { return std::max({results.k, rerank, candidates}); }

  // How many of the best of `found` candidates it re-ranks: all, if the lists had no more.
  static constexpr int64_t reranked(int64_t found, int64_t depth, int64_t rerank) {
    return rerank != 0 && found < depth ? found : rerank;
  }

  // The same search for a run of its queries.
  Search slice(Piece run) const {
    Search part = *this;
    if (evidence) part.evidence += run.start;
    if (numbers) {
      part.numbers += run.start;
      part.queries.count = run.count;
      return part;
    }
    part.queries = queries.slice(run.start, run.count);
    part.results = results.from(run.start);
    if (where) part.where.predicates += run.start;
    if (deferred) part.deferred += run.start;
    if (exact_distances) part.exact_distances += run.start * results.k;
    return part;
  }

  // The same for some rows of its queries, which ascend, in place of any `numbers`. It refers to
  // them.
  Search picking(std::span<const uint32_t> rows) const {
    Search part = *this;
    part.numbers = nullptr;
    const int64_t count = std::ssize(rows);
    if (rows.back() - rows.front() + 1 == count) return part.slice({rows.front(), count});
    part.numbers = rows.data();
    part.queries.count = count;
    return part;
  }
};

struct StoreMemory {
  uint64_t gpu_model = 0;
  uint64_t gpu_rows = 0;
  uint64_t gpu_vectors = 0;
  uint64_t host = 0;
};

// The rows of one index on one device. Const members may run side by side; others run alone.
class Store {
 public:
  virtual ~Store() = default;

  // Most rows in one batch, and in one read().
  virtual int64_t batch_rows() const = 0;

  // These two read only the model, so they may run beside const members, and beside the writing of
  // another batch. The first checks, transforms and encodes, and calls refuse_row() for a bad row.
  virtual std::unique_ptr<Batch> encode(const Rows& rows, Call& call) = 0;
  virtual std::unique_ptr<Batch> adopt(const EncodedRows& rows, Call& call) = 0;

  // Takes any number of moves, at least one.
  virtual std::unique_ptr<PreparedChange> prepare_moves(const Moves& moves, Call& call) = 0;

  // Gives new attributes to the published rows at places[row][copy]: any number of distinct rows,
  // at least one. Masks of ids stay good.
  virtual std::unique_ptr<PreparedChange> prepare_attributes(std::span<const Place> places,
                                                             const Attributes& attributes,
                                                             Call& call) = 0;

  // Sets the sizes that searches see, and frees for reuse the pages past them. Passing the old
  // sizes undoes a write. It fails only if the device is lost.
  virtual void publish(std::span<const ListState> lists) = 0;

  // Copies the rows at places[row][copy] out, as EncodedRows. An empty span is skipped.
  virtual void read(std::span<const Place> places, std::span<uint8_t> codes,
                    std::span<uint8_t> vectors, Call& call) const = 0;

  // Copies out, as Attributes, those at up to batch_rows() places: one for each row.
  virtual void read_attributes(std::span<const Place> places, std::span<int64_t> values,
                               std::span<uint8_t> nulls, Call& call) const = 0;

  virtual std::unique_ptr<Mask> make_mask(const AllowedRows& rows, Call& call) const = 0;

  // Makes one of those what make_mask(rows) would give now, after the store has changed. Only the
  // `changed` lists, which ascend, have other bits, sizes or counts than it last saw, but any may
  // start at another word, and the spans may be others. No search is using the mask. If this fails,
  // the mask is only destroyed.
  virtual void refresh_mask(Mask& mask, const AllowedRows& rows, std::span<const uint32_t> changed,
                            Call& call) const = 0;

  // The table has at least one predicate, and names only attributes that the store has. `mask` may
  // be null, and the store empty.
  virtual std::unique_ptr<Matches> match(const PredicateTable& table, const Mask* mask,
                                         Call& call) const = 0;

  // Takes any number of queries, an empty store included, and fills every slot of the results.
  // It reports no progress: src/ does, between pieces of a very large batch.
  virtual void search(const Search& search, Call& call) const = 0;

  // The lists that a search with this mask, or none, may probe.
  virtual int32_t probed_lists(const Mask* mask) const = 0;

  // About how long search() would take, from its sizes alone; infinite if it is better avoided.
  virtual double seconds(const Search& search) const = 0;

  virtual StoreMemory memory() const = 0;
};

// ---- Devices

enum class SelectMethod : uint8_t {
  fastest = 0,
  warp = GPUANN_SELECT_BY_WARP,
  block = GPUANN_SELECT_BY_BLOCK,
  grid = GPUANN_SELECT_BY_GRID,
};

// The arguments of gpuann_select().
struct Selection {
  const float* matrix = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t k = 0;
  bool largest = false;
  SelectMethod method = SelectMethod::fastest;
  int64_t* positions = nullptr;
  float* values = nullptr;
};

// Room on a device for the k + 1 hits of rows that are searched for among themselves.
class GraphHits {
 public:
  virtual ~GraphHits() = default;

  virtual Results room() = 0;

  // Writes k of those that `rows` have found to the caller's buffers: all but the row itself. That
  // may be missing, behind its copies or under inner product, and then the last is left out.
  virtual void deliver(Piece rows, const Results& to, Call& call) = 0;
};

struct DeviceMemory {
  uint64_t gpu = 0;          // held now, by the device and all that was made from it
  uint64_t gpu_peak = 0;     // the most that it has been
  uint64_t gpu_scratch = 0;  // the part of it that is scratch
  uint64_t scratch_cap = 0;  // on this device, whichever kind it is
};

// Thread-safe. It must outlive everything that it makes.
class Device {
 public:
  virtual ~Device() = default;

  // Checks every row as Store::encode() does, and keeps those numbered `chosen`, which are
  // distinct, in that order. `normalise` is for cosine.
  virtual std::unique_ptr<Sample> sample(const Rows& rows, bool normalise,
                                         std::span<const int64_t> chosen, Call& call) = 0;

  virtual std::unique_ptr<Store> create_store(std::shared_ptr<const Model> model,
                                              const StoreOptions& options) = 0;

  // What Store::memory() would give, on the high side. Only the model's shapes are filled in.
  virtual StoreMemory estimate(const Model& model, const StoreOptions& options,
                               int64_t rows) const = 0;

  virtual void select(const Selection& selection, Call& call) = 0;

  // An exact search of `centroids` for the nearest to each of `rows`, which are good. Gives false
  // instead if a flat Store would do that as fast.
  virtual bool assign(const Rows& /*rows*/, Metric /*metric*/, std::span<const float> /*centroids*/,
                      const Results& /*nearest*/, Call& /*call*/) {
    return false;
  }

  virtual std::unique_ptr<GraphHits> graph_hits(int64_t most_rows, int64_t k) = 0;

  // Whether the host can use this buffer of the caller's directly, with no need to wait for a
  // stream; if not, use copy().
  virtual bool on_host(const void* buffer, const Call& call) const = 0;

  // Waits for the work on the caller's stream. A stream may be named relative to the calling
  // thread, so this comes before a call is shared out among others.
  virtual void await_caller(Call& /*call*/) {}

  // Copies between any two buffers, after the work on the caller's stream.
  virtual void copy(void* to, const void* from, size_t bytes, Call& call) = 0;

  virtual DeviceMemory memory() const = 0;
};

}  // namespace gpuann
