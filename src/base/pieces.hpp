// Cutting a run of rows or queries into pieces.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

namespace gpuann {

struct Piece {
  int64_t start = 0;
  int64_t count = 0;

  int64_t end() const { return start + count; }
};

// Calls visit(piece) for consecutive pieces of at most `most`, which together make up `total`.
template <class Visit>
void for_each_piece(int64_t total, int64_t most, const Visit& visit) {
  for (int64_t start = 0; start < total;) {
    const Piece piece{start, std::min(most, total - start)};
    visit(piece);
    start = piece.end();
  }
}

// Some rows of a matrix whose rows have `width` elements. An empty span stays empty.
template <class Element>
std::span<Element> rows_of(std::span<Element> all, Piece rows, size_t width = 1) {
  return all.empty() ? all : all.subspan(rows.start * width, rows.count * width);
}

// Share number `share` of `total` cut into `shares` that differ by one at most, the larger first.
constexpr Piece even_share(int64_t total, int64_t shares, int64_t share) {
  const int64_t least = total / shares;
  const int64_t larger = total % shares;
  return {share * least + std::min(share, larger), least + (share < larger ? 1 : 0)};
}

}  // namespace gpuann
