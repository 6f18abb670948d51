#include "cli/files/layout.hpp"

#include <limits>

#include "cli/text.hpp"

namespace gpuann::cli {

uint64_t saturating_product(uint64_t a, uint64_t b) {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<uint64_t>::max() : product;
}

Layout packed(Layout layout) {
  if (layout.columns == 0) fail("the vectors have no components");
  layout.column_stride = scalar_bytes(layout.scalar);
  layout.row_stride = saturating_product(layout.columns, layout.column_stride);
  return layout;
}

Layout shaped(Layout layout, const std::vector<uint64_t>& shape) {
  if (shape.empty() || shape.size() > 2) {
    fail("the array has ", shape.size(), " dimensions; reshape it to (rows, components)");
  }
  layout.rows = shape.size() == 2 ? shape.front() : 1;
  layout.columns = shape.back();
  return packed(layout);
}

uint64_t element_bytes(const Layout& layout) {
  return saturating_product(layout.rows,
                            saturating_product(layout.columns, scalar_bytes(layout.scalar)));
}

void check_size(const Layout& layout, uint64_t present) {
  const uint64_t promised = element_bytes(layout);
  if (promised == present) return;
  fail("the file is ", promised > present ? "cut short" : "too long", ": its header promises ",
       layout.rows, " x ", layout.columns, " values of size ", scalar_bytes(layout.scalar),
       ", and ", present, " bytes follow");
}

}  // namespace gpuann::cli
