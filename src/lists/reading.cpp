#include "src/lists/reading.hpp"

#include <algorithm>
#include <utility>

#include "src/base/random.hpp"
#include "src/codec/encoded_rows.hpp"
#include "src/lists/transaction.hpp"

namespace gpuann {
namespace {

constexpr size_t kPieceBytes = size_t{8} << 20U;

// The first copies that one shard has in a list, from one of them on.
struct Run {
  uint32_t shard = 0;
  Piece copies;
};

// Within a list, the rows of shard 0 come first. The run starts `skipped` rows into the list.
Run run_in_list(const InvertedLists& invlists, uint32_t list, int64_t skipped) {
  int32_t shard = 0;
  const auto rows = [&] { return invlists.list_ids(shard).first_copies(list); };
  for (; skipped >= rows(); ++shard) skipped -= rows();
  return {static_cast<uint32_t>(shard), {skipped, rows() - skipped}};
}

// What one shard contributes to a read.
struct Wanted {
  std::vector<Place> places;  // [row][copy]
  std::vector<int64_t> rows;  // where each goes in the output
};

template <class Element>
void scatter(std::span<const Element> from, std::span<const int64_t> rows, size_t width,
             std::span<Element> to) {
  for (size_t i = 0; i < rows.size(); ++i) {
    std::ranges::copy(from.subspan(i * width, width), to.begin() + rows[i] * width);
  }
}

void read_shard(const InvertedLists& invlists, int32_t shard, const Wanted& wanted,
                const RowBuffers& out, Call& call) {
  const size_t code_bytes = out.codes.empty() ? 0 : invlists.model()->code_bytes();
  const size_t vector_bytes = out.vectors.empty() ? 0 : invlists.model()->vector_bytes();
  if (code_bytes + vector_bytes == 0) return;

  const Store& store = invlists.store(shard);
  std::vector<uint8_t> codes;
  std::vector<uint8_t> vectors;
  for_each_piece(std::ssize(wanted.rows), store.batch_rows(), [&](Piece piece) {
    call.checkpoint();
    const auto places = rows_of(std::span(wanted.places), piece, invlists.model()->copies());
    const auto rows = std::span(wanted.rows).subspan(piece.start, piece.count);
    if (rows.back() - rows.front() + 1 == piece.count) {  // they are in a row, so need no copy
      store.read(places, out.codes.subspan(rows.front() * code_bytes, piece.count * code_bytes),
                 out.vectors.subspan(rows.front() * vector_bytes, piece.count * vector_bytes),
                 call);
      return;
    }
    codes.resize(piece.count * code_bytes);
    vectors.resize(piece.count * vector_bytes);
    store.read(places, codes, vectors, call);
    scatter<uint8_t>(codes, rows, code_bytes, out.codes);
    scatter<uint8_t>(vectors, rows, vector_bytes, out.vectors);
  });
}

void read_shard_attributes(const InvertedLists& invlists, int32_t shard, const Wanted& wanted,
                           const RowBuffers& out, Call& call) {
  if (out.values.empty() && out.nulls.empty()) return;
  const Store& store = invlists.store(shard);
  const int32_t width = invlists.attributes();
  for_each_piece(std::ssize(wanted.rows), store.batch_rows(), [&](Piece piece) {
    call.checkpoint();
    std::vector<Place> places(piece.count);
    for (int64_t i = 0; i < piece.count; ++i) {
      places[i] = wanted.places[(piece.start + i) * invlists.model()->copies()];
    }
    HostAttributes own(piece.count, width);
    store.read_attributes(places, own.values, own.nulls, call);
    const auto rows = rows_of(std::span(wanted.rows), piece);
    if (!out.values.empty()) scatter<int64_t>(own.values, rows, width, out.values);
    if (!out.nulls.empty()) scatter<uint8_t>(own.nulls, rows, 1, out.nulls);
  });
}

std::shared_ptr<const Model> flat_model(const Model& model) {
  auto flat = std::make_shared<Model>(
      Model{model.dimension, model.metric, model.transforms, model.vector_type});
  if (model.vector_type == VectorType::none) {
    const std::vector<Transform>& later = model.ivf->transforms;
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

RowOrder::RowOrder(const InvertedLists& invlists) : invlists_(invlists), starts_{0} {
  for (int32_t list = 0; list < invlists.model()->lists(); ++list) {
    starts_.push_back(starts_.back() + invlists.first_copies(list));
  }
}

void RowOrder::locate(Piece rows, std::vector<Location>& locations) const {
  for (int64_t row = rows.start; row < rows.end();) {
    const auto next_list = std::ranges::upper_bound(starts_, row);
    const auto list = static_cast<uint32_t>(next_list - starts_.begin() - 1);
    const Run run = run_in_list(invlists_, list, row - starts_[list]);
    const ListIds& shard_ids = invlists_.list_ids(static_cast<int32_t>(run.shard));
    const int64_t end = std::min(rows.end(), row + run.copies.count);
    Place place{list, 0};
    for (auto skipped = static_cast<uint32_t>(run.copies.start); row < end; ++row, ++place.slot) {
      place.slot = shard_ids.next_first_copy(place, std::exchange(skipped, 0));
      locations.push_back(invlists_.row_at(run.shard, place));
    }
  }
}

std::vector<Location> RowOrder::draw(int64_t count, uint64_t seed) const {
  Random random(seed);
  const Permutation shuffled(invlists_.rows(), random);
  std::vector<Location> locations;
  for (int64_t i = 0; i < count; ++i) locate({shuffled[i], 1}, locations);
  return locations;
}

void read_rows(const InvertedLists& invlists, std::span<const Location> locations,
               const RowBuffers& out, Call& call) {
  std::vector<Wanted> wanted(invlists.shards());
  for (int64_t row = 0; row < out.count; ++row) {
    const Location at = locations[row];
    const ListIds& shard_ids = invlists.list_ids(at.shard);
    const Place first = shard_ids.place_of(at.place());
    if (!out.lists.empty()) out.lists[row] = first.list;
    if (!out.ids.empty()) out.ids[row] = shard_ids.id_at(first);
    for (int32_t copy = 0; copy < shard_ids.copies_of_row(); ++copy) {
      wanted[at.shard].places.push_back(shard_ids.place_of(at.place(), copy));
    }
    wanted[at.shard].rows.push_back(row);
  }
  for (int32_t shard = 0; shard < invlists.shards(); ++shard) {
    read_shard(invlists, shard, wanted[shard], out, call);
    read_shard_attributes(invlists, shard, wanted[shard], out, call);
  }
}

void HostRows::read(const InvertedLists& invlists, std::span<const Location> locations,
                    Call& call) {
  lists.resize(locations.size());
  ids.resize(locations.size());
  codes.resize(locations.size() * invlists.model()->code_bytes());
  vectors.resize(locations.size() * invlists.model()->vector_bytes());
  attributes = HostAttributes(std::ssize(locations), invlists.attributes());
  read_rows(
      invlists, locations,
      {std::ssize(locations), lists, ids, codes, vectors, attributes.values, attributes.nulls},
      call);
}

int64_t piece_rows(const Model& model) {
  const size_t widest =
      std::max({model.dimension, model.stored_dimension(), model.ivf ? model.ivf->dimension : 0});
  const size_t row_bytes =
      sizeof(uint32_t) + sizeof(int64_t) + model.code_bytes() + widest * sizeof(float);
  return static_cast<int64_t>(kPieceBytes / row_bytes);
}

void read_vectors(const InvertedLists& invlists, std::span<const int64_t> ids,
                  std::span<float> vectors, std::span<uint8_t> found, Call& call) {
  std::vector<Location> locations;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Location* location = invlists.find(ids[i]);
    if (location != nullptr) locations.push_back(*location);
    found[i] = location != nullptr ? 1 : 0;
  }
  HostRows rows;
  rows.read(invlists, locations, call);
  const Model& model = *invlists.model();
  for (int64_t i = 0, row = 0; i < std::ssize(ids); ++i) {
    call.checkpoint();
    if (found[i] == 0) continue;
    restore_vector(model, rows.encoded(), row++, rows_of(vectors, {i, 1}, model.dimension));
  }
}

std::unique_ptr<InvertedLists> flat_copy(const InvertedLists& invlists,
                                         std::span<const Location> locations, Call& call) {
  const Model& model = *invlists.model();
  auto copy = std::make_unique<InvertedLists>(invlists.context(), flat_model(model), Layout{});
  copy->plan_for(std::ssize(locations));
  copy->count_searches_with(invlists);
  HostRows rows;
  for_each_piece(std::ssize(locations), piece_rows(model), [&](Piece piece) {
    rows.read(invlists, rows_of(locations, piece), call);
    flatten(model, rows);
    insert_rows(*copy, rows.encoded(), NewIds(rows.ids, GPUANN_INTERNAL), {}, KnownIds::refuse,
                call);
  });
  return copy;
}

}  // namespace gpuann
