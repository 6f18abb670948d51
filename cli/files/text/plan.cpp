#include "cli/files/text/plan.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "cli/files/text/cells.hpp"
#include "cli/files/text/columns.hpp"
#include "cli/text.hpp"
#include "gpuann.h"

namespace gpuann::cli {
namespace {

using Records = std::span<const Record>;

size_t count_cells(const Record& record, bool (*wanted)(Cell)) {
  return std::ranges::count_if(record.cells,
                               [&](const std::string& cell) { return wanted(classify(cell)); });
}

size_t values_in(const Record& record) { return count_cells(record, is_value); }

// The commonest measure of the records that hold values, and of equals the largest.
size_t usual(Records records, size_t (*measure)(const Record&)) {
  std::map<size_t, size_t> votes;
  for (const Record& record : records) {
    if (values_in(record) > 0) votes[measure(record)] += record.cells[0].starts_with('#') ? 1 : 8;
  }
  if (votes.empty()) fail("it holds no rows of numbers");
  return std::max_element(votes.rbegin(), votes.rend(),
                          [](const auto& a, const auto& b) { return a.second < b.second; })
      ->first;
}

// Empty unless the record could name the columns. numpy.savetxt puts # before the names, and R
// gives none to the first column.
std::vector<std::string> names_in(const Record& record, size_t width) {
  std::vector<std::string> names = record.cells;
  if (names[0] == "#" && names.size() == width + 1) names.erase(names.begin());
  if (names[0].starts_with("# ")) names[0].erase(0, 2);
  if (names.size() + 1 == width && width > 2) names.insert(names.begin(), "");
  const size_t blanks = std::ranges::count(names, "");
  const bool ruled = names[0].starts_with("--");
  return names.size() == width && 2 * blanks <= width && !ruled ? names
                                                                : std::vector<std::string>();
}

// word2vec and fastText start with the count of the words and their dimension.
bool counts_words(const Record& record, size_t width) {
  return width > 2 && record.cells.size() == 2 && classify(record.cells[0]) == Cell::integer &&
         record.cells[1] == text(width - 1);
}

// pandas names columns 0, 1, 2 ..., and such a row could be a vector as well.
bool is_numbered_header(Records records, size_t usual_values, const Source& source) {
  constexpr int64_t kPastChance = 4;  // columns
  if (source.header != 0) return source.header == GPUANN_ON;
  std::vector<std::string> numbers;
  std::ranges::copy_if(records[0].cells, std::back_inserter(numbers),
                       [](const std::string& cell) { return is_value(classify(cell)); });
  const int64_t count = std::ssize(numbers);
  const int64_t start = count > 0 && numbers[0] == "1" ? 1 : 0;
  for (int64_t i = 0; i < count; ++i) {
    if (numbers[i] != text(start + i)) return false;
  }
  if (records.size() == 1) return false;
  const bool names_others = numbers.size() < usual_values;  // as in id,0,1,2
  if (names_others && (start == 0 || count >= kPastChance)) return true;
  if (holds_ids(source.role)) return false;  // their number is known, and will be checked
  const bool fractions_follow = std::ranges::any_of(records.subspan(1), [](const Record& record) {
    return count_cells(record, [](Cell cell) { return cell == Cell::fraction; }) > 0;
  });
  if (fractions_follow && count >= kPastChance) return true;
  if (start == 1) return false;
  fail("line ", records[0].line, " counts from 0, so it could be a vector or the names of the ",
       "columns; give ", source.flags, "header on or ", source.flags, "header off");
}

}  // namespace

bool is_comment(const Record& record, size_t width) {
  const std::string& first = record.cells[0];
  if (first.starts_with('(') && (first.ends_with(" rows)") || first == "(1 row)")) return true;
  return first.starts_with('#') && (record.cells.size() != width || values_in(record) == 0);
}

TablePlan plan_table(const std::vector<Record>& records, const Source& source) {
  if (holds_ids(source.role) && std::ranges::none_of(records, values_in)) {
    fail("ids must be integers, and it holds none; number the rows, and keep their names apart");
  }
  TablePlan plan;
  plan.width = usual(records, [](const Record& record) { return record.cells.size(); });
  const size_t usual_values = usual(records, values_in);

  // A line with some values is a title if a header follows it, and otherwise a faulty row.
  std::vector<std::string> names;
  size_t first = 0;
  for (size_t i = 0; i < records.size(); ++i) {
    const Record& record = records[i];
    const size_t values = values_in(record);
    if (values == 0 && !names_in(record, plan.width).empty()) {
      names = names_in(record, plan.width);
      first = i + 1;
    } else if (values == 0 || is_comment(record, plan.width) || counts_words(record, plan.width)) {
      if (first == i) ++first;
    } else if (2 * values > usual_values) {
      break;
    }
  }
  Records data = Records(records).subspan(first);
  if (data.empty()) fail("it holds no rows of numbers");
  if (names.empty() && is_numbered_header(data, usual_values, source)) {
    plan.remark = text("line ", data[0].line, " names the columns");
    names = data[0].cells;
    data = data.subspan(1);
    if (data.empty()) fail("it holds no rows of numbers");
  }
  plan.first_line = data[0].line;

  std::vector<Column> columns(plan.width);
  for (size_t c = 0; c < plan.width; ++c) {
    if (c < names.size()) columns[c].name = names[c];
    for (const Record& record : data) {
      if (record.cells.size() == plan.width && !is_comment(record, plan.width)) {
        columns[c].see(record.cells[c]);
      }
    }
  }
  plan.columns = choose_columns(columns, source);
  plan.lists = columns[plan.columns[0]].holds_lists();
  if (source.column.empty() && plan.columns.size() < plan.width) {
    plan.remark = text("the vectors are in ", describe_columns(columns, plan.columns));
  }
  return plan;
}

}  // namespace gpuann::cli
