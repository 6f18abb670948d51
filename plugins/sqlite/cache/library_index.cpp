#include "plugins/sqlite/cache/library_index.hpp"

#include <algorithm>

#include "plugins/common/distance.h"
#include "plugins/common/vectors.h"

namespace gpuann::sqlite {

// Gathers stored rows into pieces, and puts each into the index in place of any with those rowids.
// A row that has no code under the index's model is encoded from its vector.
class LibraryIndex::Loader {
 public:
  Loader(LibraryIndex& target, VectorStorage& storage)
      : index_(target.index_.get()),
        info_(target.facts_.info),
        origin_(target.origin_),
        ids_(target.ids_),
        attributes_(target.attributes_),
        storage_(storage) {}

  void take(const StoredRow& row) {
    const bool is_coded = origin_.is_native(storage_, row);
    Piece& piece = is_coded ? coded_ : plain_;
    piece.ids.push_back(ids_.insert(row.rowid()));
    if (!is_coded || info_.vector_bytes != 0) row.append_vector(piece.vectors);
    if (storage_.column().options.attributes != 0) {
      attributes_.append(storage_.table().definition(), row, piece.attributes);
    }
    if (is_coded) {
      lists_.push_back(row.list());
      row.append_code(codes_);
    }
    if (piece.ids.size() == piece_rows(info_.dimension)) flush();
  }

  void flush() {
    if (!plain_.ids.empty()) add_plain();
    if (!coded_.ids.empty()) add_coded();
    plain_.clear();
    coded_.clear();
    lists_.clear();
    codes_.clear();
  }

 private:
  struct Piece {
    void clear() {
      ids.clear();
      vectors.clear();
      attributes = {};
    }

    std::vector<int64_t> ids;
    std::vector<float> vectors;
    AttributeRows attributes;
  };

  void add_plain() {
    const auto& [ids, vectors, attributes] = plain_;
    if (attributes.values.empty()) {
      return call(&gpuann_api::index_upsert, index_, vectors.data(), GPUANN_TYPE_F32,
                  std::ssize(ids), ids.data(), nullptr, nullptr);
    }
    call(&gpuann_api::index_add_with_attributes, index_, vectors.data(), GPUANN_TYPE_F32,
         std::ssize(ids), ids.data(), attributes.values.data(), attributes.nulls.data(), GPUANN_ON,
         nullptr, nullptr);
  }

  void add_coded() {
    for (size_t start = 0; start < coded_.vectors.size(); start += info_.dimension) {
      plugin_to_stored_form(storage_.column().options.metric, &coded_.vectors[start],
                            info_.dimension);
    }
    const auto& [ids, vectors, attributes] = coded_;
    const auto* stored = reinterpret_cast<const uint8_t*>(vectors.data());
    try {
      const bool plain = attributes.values.empty();
      call(&gpuann_api::index_add_encoded_checked, index_, info_.model_fingerprint, lists_.data(),
           codes_.data(), stored, std::ssize(ids), ids.data(),
           plain ? nullptr : attributes.values.data(), plain ? nullptr : attributes.nulls.data(),
           GPUANN_ON, nullptr, nullptr);
    } catch (const LibraryError& error) {
      if (error.status() == GPUANN_CORRUPT_DATA) storage_.damaged(error.what());
      throw;
    }
  }

  gpuann_index* index_;
  const gpuann_index_info& info_;
  CodeOrigin& origin_;
  RowidMap& ids_;
  Attributes& attributes_;
  VectorStorage& storage_;
  Piece plain_;
  Piece coded_;
  std::vector<uint32_t> lists_;  // these two are of the coded rows
  std::vector<uint8_t> codes_;
};

LibraryIndex::LibraryIndex(VectorStorage& storage, const Context& context)
    : context_(context),
      element_(storage.column().element),
      index_(storage.load_model(context)),
      facts_(index_),
      origin_(index_) {
  Loader loader(*this, storage);
  storage.visit_rows([&](const StoredRow& row) { loader.take(row); });
  loader.flush();
  facts_ = IndexFacts(index_);
}

void LibraryIndex::reload(VectorStorage& storage, std::span<const int64_t> rowids) {
  Loader loader(*this, storage);
  const RowVisitor take = [&](const StoredRow& row) { loader.take(row); };
  std::vector<int64_t> gone;
  for (const int64_t rowid : rowids) {
    if (storage.visit_row(rowid, take)) continue;
    if (const std::optional<int64_t> id = ids_.erase(rowid)) gone.push_back(*id);
  }
  loader.flush();
  if (!gone.empty()) {
    call(&gpuann_api::index_remove, index_.get(), gone.data(), std::ssize(gone), nullptr, nullptr);
  }
  facts_ = IndexFacts(index_);
}

Filter LibraryIndex::make_filter(const RowFilter& filter) const {
  std::vector<int64_t> ids;
  for (const int64_t rowid : filter.rowids) {
    if (const std::optional<int64_t> id = ids_.find(rowid)) ids.push_back(*id);
  }
  if (!std::ranges::is_sorted(ids)) std::ranges::sort(ids);
  gpuann_filter* made = nullptr;
  call(&gpuann_api::filter_create, context_.get(),
       filter.allows ? GPUANN_FILTER_ALLOW_IDS : GPUANN_FILTER_DENY_IDS, ids.data(),
       std::ssize(ids), &made, nullptr);
  return Filter(made);
}

std::vector<Hit> LibraryIndex::search(Bytes queries, const SearchOptions& options,
                                      const gpuann_call_options* call_options) const {
  const int32_t type = element_ == Element::int8 ? GPUANN_TYPE_I8 : GPUANN_TYPE_F32;
  const int64_t count = std::ssize(queries) * 8 / bits_of(element_) / facts_.info.dimension;
  const int64_t k = std::min(options.k, facts_.info.rows);
  if (k == 0) return {};

  Predicates predicate;
  if (!options.conditions.empty())
    predicate = attributes_.make_predicate(context_, options.conditions);
  std::vector<int64_t> ids(count * k);
  std::vector<float> distances(ids.size());
  const auto search_with = [&](const Filter& filter) {
    auto search_options = sized<gpuann_search_options>();
    if (options.is_exact) {
      search_options.recall = 1;
    } else {
      search_options.probes = options.probes;
      search_options.rerank = options.rerank;
      search_options.recall = options.recall;
    }
    search_options.filter = filter.get();
    search_options.predicates = predicate.get();
    call(&gpuann_api::index_search, index_.get(), queries.data(), type, count, k, &search_options,
         ids.data(), distances.data(), nullptr, call_options);
  };
  // Fixed probes may hold fewer than k rows. Any filter or predicate makes the library look on
  // until it has k.
  const bool is_filtered = options.filter.allows || !options.filter.rowids.empty();
  if (!is_filtered) search_with(nullptr);
  if (is_filtered || (!predicate && std::ranges::count(ids, -1) != 0))
    search_with(make_filter(options.filter));

  std::vector<Hit> hits;
  hits.reserve(ids.size());
  for (int64_t slot = 0; slot < count * k; ++slot) {
    if (ids[slot] < 0) continue;
    const double distance = plugin_distance(facts_.options.metric, distances[slot]);
    hits.push_back({slot / k, ids_.rowid_of(ids[slot]), distance});
  }
  return hits;
}

IndexFacts LibraryIndex::facts() const {
  IndexFacts facts = facts_;
  facts.info.host_bytes += attributes_.bytes();
  return facts;
}

}  // namespace gpuann::sqlite
