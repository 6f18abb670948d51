// Gathers the numbers of a text file, row by row.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "cli/files/layout.hpp"
#include "cli/files/source.hpp"
#include "cli/files/text/cells.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {

class Collector {
 public:
  Collector(Role role, const ShapeCheck& check) : of_ids_(holds_ids(role)), check_(check) {}

  bool of_ids() const { return of_ids_; }

  void add_component(double value) { components_->push_back(static_cast<float>(value)); }

  void add(std::string_view cell) {
    if (cell.empty()) fail("a value is missing");
    if (of_ids_) return ids_->push_back(id_in(cell));
    const std::optional<double> number = number_in(cell);
    if (number) return add_component(*number);
    if (cell == "...") fail("the vector was shortened to '...' when it was printed; save it whole");
    fail(excerpt(cell), " is not a plain number");
  }

  void add_list(std::string_view list) {
    for (const std::string_view item : items_of(list)) add(item);
  }

  void end_row() {
    const uint64_t length = ids_->size() + components_->size() - rows_ * columns_;
    if (length == 0) fail("the row has no values");
    if (rows_ > 0 && length != columns_) {
      fail("the row has ", counted(length, "value", "values"), ", but the first has ", columns_);
    }
    columns_ = length;
    check_(++rows_, columns_);
  }

  Matrix matrix() const {
    if (rows_ == 0) fail("it holds no rows of numbers");
    return {
        of_ids_ ? bytes_of(ids_) : bytes_of(components_),
        packed(
            {.scalar = of_ids_ ? Scalar::i64 : Scalar::f32, .rows = rows_, .columns = columns_})};
  }

 private:
  bool of_ids_;
  const ShapeCheck& check_;
  std::shared_ptr<std::vector<float>> components_ = std::make_shared<std::vector<float>>();
  std::shared_ptr<std::vector<int64_t>> ids_ = std::make_shared<std::vector<int64_t>>();
  uint64_t rows_ = 0;
  uint64_t columns_ = 0;
};

}  // namespace gpuann::cli
