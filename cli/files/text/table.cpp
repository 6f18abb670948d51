// CSV and TSV, numbers between spaces, and pgvector's lines. The dialect and the columns are chosen
// from the first records, and then every record must bear them out.
#include <algorithm>

#include "cli/files/text/characters.hpp"
#include "cli/files/text/collector.hpp"
#include "cli/files/text/plan.hpp"
#include "cli/files/text/text_files.hpp"

namespace gpuann::cli {
namespace {

// A table has one decimal mark. 1,234 may be a thousand and more, unless some other number shows
// that it is not, or the mark is the usual one beside this delimiter.
class DecimalMark {
 public:
  DecimalMark(const Source& source, Dialect dialect)
      : usual_(dialect.delimiter == ';' && !holds_ids(source.role) ? ',' : '.'),
        mark_(static_cast<char>(source.decimal)),
        certain_(mark_ != 0),
        of_ids_(holds_ids(source.role)) {}

  void see(std::string_view number) {
    const auto* at = std::ranges::find_if(number, [](char c) { return c == '.' || c == ','; });
    if (at == number.end()) return;
    if (mark_ != 0 && *at != mark_) {
      fail(excerpt(number), " has a ", word(*at), ", but the decimal mark here is a ", word(mark_),
           "; write every number with one mark, and none between thousands");
    }
    mark_ = *at;
    if (certain_) return;
    std::string_view whole(number.begin(), at);
    if (whole.starts_with('-')) whole.remove_prefix(1);
    certain_ = whole.empty() || whole.size() > 3 || whole[0] == '0' || number.end() - at != 4;
    if (example_.empty()) example_ = number;
  }

  void finish() const {
    if (mark_ == 0 || certain_ || (mark_ == usual_ && !of_ids_)) return;
    fail("the ", word(mark_), " in numbers such as ", excerpt(example_), " could mark decimals or ",
         "thousands; give --decimal ", word(mark_), ", or write no mark between thousands");
  }

 private:
  static const char* word(char mark) { return mark == '.' ? "point" : "comma"; }

  char usual_;
  char mark_;
  bool certain_;
  bool of_ids_;
  std::string example_;
};

// Spreadsheets pad a record with empty cells, or leave those out.
void check_width(const Record& record, const TablePlan& plan) {
  const std::vector<std::string>& cells = record.cells;
  const bool too_long = cells.size() > plan.width &&
                        !std::all_of(cells.begin() + plan.width, cells.end(),
                                     [](const std::string& cell) { return cell.empty(); });
  if (!too_long && cells.size() > std::ranges::max(plan.columns)) return;
  fail("line ", record.line, " has ", counted(cells.size(), "cell", "cells"), ", but others have ",
       plan.width);
}

bool names_totals(const Record& record) {
  constexpr std::string_view kWords[] = {"Total",       "TOTAL", "Totals",
                                         "Grand Total", "Sum",   "Average"};
  return std::ranges::count(kWords, record.cells[0]) > 0;
}

}  // namespace

Matrix read_table(const Bytes& file, std::string_view delimiters, const Source& source,
                  const ShapeCheck& check) {
  const Bytes table = decoded(file);
  const Dialect dialect = find_dialect(table.view, delimiters);
  const TablePlan plan = plan_table(first_records(table.view, dialect), source);

  Collector rows(source.role, check);
  DecimalMark mark(source, dialect);
  uint64_t totals_line = 0;
  uint64_t gap_line = 0;  // of the first empty record between two rows
  for_each_record(table.view, dialect, [&](const Record& record) {
    if (record.line < plan.first_line || is_comment(record, plan.width)) return true;
    check_width(record, plan);
    if (gap_line == 0 && record.line > plan.first_line) gap_line = record.empty_line;
    // Spreadsheets have empty rows for show, but psql prints one for a NULL.
    if (gap_line != 0 && plan.lists && plan.width == 1) {
      fail("line ", gap_line, " is empty, as a missing vector is, and the rows after it would be ",
           "misnumbered; take out the empty lines, as `grep .` does");
    }
    totals_line = names_totals(record) ? record.line : 0;
    std::optional<size_t> column;
    try {
      for (const size_t c : plan.columns) {
        column = c;
        plan.lists ? rows.add_list(record.cells[c]) : rows.add(record.cells[c]);
        if (!plan.lists) mark.see(record.cells[c]);
      }
      column.reset();
      rows.end_row();
    } catch (const std::runtime_error& error) {
      fail("line ", record.line, column ? text(", column ", *column + 1) : "", ": ", error.what());
    }
    return true;
  });
  mark.finish();
  if (totals_line != 0) fail("the last line, ", totals_line, ", is a row of totals; delete it");
  Matrix matrix = rows.matrix();
  matrix.remark = plan.remark;
  if (gap_line != 0) {
    matrix.remark += text(plan.remark.empty() ? "" : "; ", "empty rows, from line ", gap_line,
                          " on, are skipped and take no row number");
  }
  return matrix;
}

}  // namespace gpuann::cli
