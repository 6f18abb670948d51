#include "cli/files/text/records.hpp"

#include <csv.h>
#include <dlfcn.h>

#include <algorithm>
#include <new>
#include <utility>

#include "cli/files/bytes.hpp"
#include "cli/files/text/cells.hpp"
#include "cli/text.hpp"

#define CSV(function) reinterpret_cast<decltype(&(function))>(symbol(#function))

namespace gpuann::cli {
namespace {

// libcsv is under the LGPL, so it stays a library of its own; and only tables need it.
void* symbol(const char* name) {
  static void* const library = dlopen("libcsv.so.3", RTLD_NOW);
  void* address = library == nullptr ? nullptr : dlsym(library, name);
  if (address != nullptr) return address;
  fail("this is a table, and libcsv is not installed; run apt-get install libcsv3, or save the ",
       "vectors with numpy.save");
}

// libcsv, fed a line at a time so that records know their lines.
class Splitter {
 public:
  explicit Splitter(Dialect dialect) : dialect_(dialect) {
    CSV(csv_init)(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    CSV(csv_set_delim)(&parser_, dialect.delimiter);
    if (!dialect.quoted) CSV(csv_set_quote)(&parser_, '\0');
    CSV(csv_set_blk_size)(&parser_, kBlockBytes);
  }
  ~Splitter() { free_(&parser_); }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;

  // Gives the record that ends on this line, if one does.
  Record* feed(std::string_view line, uint64_t number) {
    if (ended_) record_ = {number, 0, {}};
    ended_ = in_list_ = false;
    has_lists_ =
        dialect_.delimiter != ' ' || !line.starts_with("[ ") || line.find(']') != line.npos;
    std::string whole = std::string(line) + '\n';
    if (dialect_.delimiter == ' ') std::ranges::replace(whole, '\t', ' ');
    if (parse_(&parser_, whole.data(), whole.size(), on_cell, on_end, this) != whole.size()) {
      if (CSV(csv_error)(&parser_) != CSV_EPARSE) throw std::bad_alloc();
      fail("line ", number, " has a stray quotation mark; quote the cell, and double its marks");
    }
    return ended_ ? &record_ : nullptr;
  }

  bool between_records() const { return ended_; }

  void finish() const {
    if (!ended_) fail("line ", record_.line, " opens a quotation that is never closed");
  }

 private:
  static constexpr size_t kBlockBytes = 1 << 20;  // by which libcsv grows its buffer

  static void on_end(int, void* self) { static_cast<Splitter*>(self)->ended_ = true; }
  static void on_cell(void* data, size_t size, void* self) {
    static_cast<Splitter*>(self)->add(trimmed({static_cast<char*>(data), size}));
  }

  void add(std::string_view cell) {
    if (cell.empty() && dialect_.delimiter == ' ') return;
    if (in_list_) {
      (record_.cells.back() += dialect_.delimiter) += cell;
    } else {
      record_.cells.emplace_back(cell);
      in_list_ = has_lists_ && opens_list(cell);  // a lone [ is a word in GloVe's files
    }
    in_list_ = in_list_ && !closes_list(cell);
  }

  decltype(&csv_parse) parse_ = CSV(csv_parse);
  decltype(&csv_free) free_ = CSV(csv_free);
  Dialect dialect_;
  csv_parser parser_{};
  Record record_;
  bool ended_ = true;
  bool in_list_ = false;
  bool has_lists_ = false;  // whether a bracket on this line may open a list
};

// A list with no brackets counts for a little less than its numbers would as cells, and a cell that
// shows another delimiter at work counts against.
double numbers_found(const std::vector<Record>& records) {
  double found = 0;
  for (const Record& record : records) {
    for (const std::string& cell : record.cells) {
      const Cell kind = classify(cell);
      if (is_number(kind)) ++found;
      if (cell == "," || (kind == Cell::spoilt && cell.find_first_of("\t;|") != cell.npos))
        found -= 2;
      if (kind != Cell::list || opens_list(cell) != closes_list(cell)) continue;
      found += items_of(cell).size() - (opens_list(cell) ? 0 : 0.5);
    }
  }
  return found;
}

}  // namespace

void for_each_record(std::string_view table, Dialect dialect,
                     const std::function<bool(const Record&)>& use) {
  Splitter splitter(dialect);
  uint64_t empty_line = 0;
  for (uint64_t number = 1; !table.empty(); ++number) {
    const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
    const std::string_view line(table.begin(), std::ranges::find_if(table, is_break));
    table.remove_prefix(line.size());
    if (table.starts_with("\r\r\n")) table.remove_prefix(1);  // as Python's csv may on Windows
    table.remove_prefix(table.starts_with("\r\n") ? 2 : std::min<size_t>(table.size(), 1));
    const bool blank = splitter.between_records() && line.find_first_not_of(" \t,;") == line.npos;
    Record* record = blank ? nullptr : splitter.feed(line, number);
    if (blank || (record != nullptr && std::ranges::all_of(record->cells, &std::string::empty))) {
      if (empty_line == 0) empty_line = number;
      continue;
    }
    if (record == nullptr) continue;
    record->empty_line = std::exchange(empty_line, 0);
    if (!use(*record)) return;
  }
  splitter.finish();
}

std::vector<Record> first_records(std::string_view table, Dialect dialect) {
  constexpr size_t kFewestRecords = 20;
  constexpr size_t kMostRecords = 1000;
  constexpr size_t kEnoughCells = 100'000;
  std::vector<Record> records;
  size_t cells = 0;
  for_each_record(table, dialect, [&](const Record& record) {
    records.push_back(record);
    for (const std::string& cell : record.cells) cells += 1 + cell.size() / 16;
    return records.size() < (cells < kEnoughCells ? kMostRecords : kFewestRecords);
  });
  return records;
}

Dialect find_dialect(std::string_view table, std::string_view delimiters) {
  Dialect best{delimiters.back()};
  // Where there are tabs, spaces more likely lie within cells, as in "chapter 7".
  const bool has_tabs = table.substr(0, kPieceBytes).find('\t') != table.npos;
  double most = 0;
  for (const char delimiter : delimiters) {
    for (const bool quoted : {true, false}) {
      try {
        const double found = numbers_found(first_records(table, {delimiter, quoted})) *
                             (delimiter == ' ' && has_tabs ? 0.5 : 1);
        if (found > most) best = {delimiter, quoted};
        most = std::max(most, found);
        // Only where the quotation marks do not pair up may they be plain characters.
        break;
      } catch (const std::runtime_error&) {
        continue;
      }
    }
  }
  return best;
}

}  // namespace gpuann::cli
