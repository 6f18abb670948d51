#include "src/filter/prepared.hpp"

#include <algorithm>

#include "src/filter/filter.hpp"
#include "src/index/defaults.hpp"
#include "src/search/parts.hpp"
#include "src/table/decoding.hpp"
#include "src/table/insertion.hpp"
#include "src/table/reading.hpp"

namespace gpuann {
namespace {

constexpr int64_t kAlwaysCopiedRows = 256;
constexpr int64_t kLargestCopiedShare = 8;  // one row in this many

// Holds each row as decode_row() gives it, and takes queries into the same space.
std::shared_ptr<const Model> flat_model(const Model& model) {
  auto flat = std::make_shared<Model>(
      Model{model.dimension, model.metric, model.transforms, model.vector_type, std::nullopt});
  if (model.vector_type == VectorType::none) {
    const std::vector<Transform>& later = model.quantizer->transforms;
    flat->transforms.insert(flat->transforms.end(), later.begin(), later.end());
    flat->vector_type = VectorType::f32;
  }
  return flat;
}

// Turns rows of `model` into rows of flat_model().
void flatten(const Model& model, HostRows& rows) {
  if (model.vector_type == VectorType::none) {
    std::vector<float> vector(decoded_dimension(model));
    for (int64_t row = 0; row < std::ssize(rows.ids); ++row) {
      decode_row(model, rows.encoded(), row, vector);
      const auto* bytes = reinterpret_cast<const uint8_t*>(vector.data());
      rows.vectors.insert(rows.vectors.end(), bytes, bytes + vector.size() * sizeof(float));
    }
  }
  rows.codes.clear();
  std::ranges::fill(rows.lists, 0);
}

}  // namespace

// The probes are widened before the search, by what the counts of the lists allow at worst. So no
// query needs a second try, and the results need not come to the host to be looked at.
void PreparedFilter::search(Search search, bool raise_probes, Call& call) {
  const Model& model = *table_.model();
  const Marks& marks = marks_.get(call, [&] { return make_marks(call); });
  if (marks.allowed() == 0) {
    return write_no_hits(*context_, model.metric, search.queries.count, search.results, call);
  }
  if (model.quantizer) {
    if (raise_probes) {
      search.probes = filtered_probes(search.probes, model.lists(), marks.allowed(), table_.rows());
    }
    search.probes = std::max(search.probes, marks.probes_to_reach(search.results.k));
  }
  if (is_selective(marks.allowed(), std::max(search.probes, 1))) {
    if (const Table* copy = exact_copy(marks, call))
      return copy->search({search.queries, search.results}, {}, call);
    search.probes = model.lists();
  }
  table_.search(search, masks_.get(call, [&] { return make_masks(marks, call); }), call);
}

// Null if there is no room for it; a mask is far smaller.
const Table* PreparedFilter::exact_copy(const Marks& marks, Call& call) {
  try {
    return copy_.get(call, [&] { return copy_allowed(marks, call); }).get();
  } catch (const Error& error) {
    if (error.status() != GPUANN_OUT_OF_MEMORY) throw;
    return nullptr;
  }
}

Marks PreparedFilter::make_marks(const Call& call) const {
  Marks marks(table_);
  filter_.mark(table_, marks, call);
  marks.count();
  return marks;
}

// Whether the allowed rows are fewer than a scan would pass over, and cheap to keep a copy of.
bool PreparedFilter::is_selective(int64_t allowed, int32_t probes) const {
  const Model& model = *table_.model();
  const uint64_t bytes = allowed * decoded_dimension(model) * sizeof(float);
  if (bytes > context_->device(0).memory().scratch_cap) return false;
  const int64_t scanned = table_.rows() * probes / model.lists();
  return allowed <=
         std::max(kAlwaysCopiedRows, std::min(scanned, table_.rows() / kLargestCopiedShare));
}

std::vector<std::unique_ptr<Mask>> PreparedFilter::make_masks(const Marks& marks,
                                                              Call& call) const {
  std::vector<std::unique_ptr<Mask>> masks(table_.devices());
  for (int32_t device = 0; device < table_.devices(); ++device) {
    masks[device] = table_.store(device).make_mask(marks.of_shard(device % table_.shards()), call);
  }
  return masks;
}

std::unique_ptr<Table> PreparedFilter::copy_allowed(const Marks& marks, Call& call) const {
  const Model& model = *table_.model();
  auto copy = std::make_unique<Table>(*context_, flat_model(model), Layout{});
  copy->plan_for(marks.allowed());
  const std::vector<Location> locations = marks.locations();
  HostRows rows;
  for_each_piece(marks.allowed(), piece_rows(model), [&](Piece piece) {
    rows.read(table_, std::span(locations).subspan(piece.start, piece.count), call);
    flatten(model, rows);
    insert_rows(*copy, rows.encoded(), NewIds(rows.ids, GPUANN_INTERNAL), KnownIds::refuse, call);
  });
  return copy;
}

}  // namespace gpuann
