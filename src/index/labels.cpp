#include "src/index/labels.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "src/base/error.hpp"
#include "src/base/pieces.hpp"

namespace gpuann {

std::unique_ptr<const Labels> Labels::number_rows(Context& context, std::span<int64_t> ids) {
  if (std::ranges::adjacent_find(ids, std::greater_equal()) == ids.end()) return nullptr;
  std::vector<int64_t> sorted(ids.begin(), ids.end());
  std::ranges::sort(sorted);
  if (sorted[0] < 0 || std::ranges::adjacent_find(sorted) == sorted.end()) return nullptr;

  std::vector<uint32_t> taken(ids.size());  // at the first number of each id
  for (int64_t& id : ids) {
    const int64_t first = std::ranges::lower_bound(sorted, id) - sorted.begin();
    id = first + taken[first]++;
  }
  return std::make_unique<Labels>(context, std::move(sorted));
}

Labels::Labels(Context& context, std::vector<int64_t> ascending_ids)
    : context_(context),
      charge_(context.host_meter(), ascending_ids.size() * sizeof(int64_t)),
      ids_(std::move(ascending_ids)) {}

std::unique_ptr<const Labels> Labels::copy(Context& context) const {
  return std::make_unique<Labels>(context, ids_);
}

void Labels::restore(int64_t* hits, int64_t count, Call& call) const {
  constexpr int64_t kHitsInPiece = 1 << 20;
  std::vector<int64_t> some;
  for_each_piece(count, kHitsInPiece, [&](Piece piece) {
    some.resize(piece.count);
    context_.download(some.data(), hits + piece.start, piece.count * sizeof(int64_t), call);
    for (int64_t& hit : some) hit = hit < 0 ? hit : ids_[hit];
    context_.upload(hits + piece.start, some.data(), piece.count * sizeof(int64_t), call);
  });
}

void Labels::refuse(const char* what) const {
  fail(GPUANN_UNAVAILABLE, "the index is from a Faiss file in which id ",
       *std::ranges::adjacent_find(ids_), " is repeated, so it can be searched, but not ", what);
}

}  // namespace gpuann
