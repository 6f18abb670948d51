#include "plugins/sqlite/table/values.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "plugins/common/vectors.h"
#include "plugins/sqlite/table/blob_contents.hpp"

namespace gpuann::sqlite {
namespace {

constexpr size_t kMostShown = 40;  // bytes of a bad value in a message

// Reads arrays of numbers. Like JSON5, it allows +1, .5, 5. and a comma after the last element.
class JsonReader {
 public:
  JsonReader(std::string_view json, const char* what) : json_(json), what_(what) {}

  // Calls `read_element` where each element starts.
  template <class ReadElement>
  void read_array(const ReadElement& read_element) {
    if (!take('[')) fail("[");
    while (!take(']')) {
      read_element();
      if (!take(',') && !is_at(']')) fail(", or ]");
    }
  }

  std::vector<float> read_numbers() {
    std::vector<float> numbers;
    read_array([&] { numbers.push_back(read_number()); });
    return numbers;
  }

  void finish() {
    skip_spaces();
    if (position_ != json_.size()) fail("the end");
  }

 private:
  // By way of double, so that a number too small for float becomes 0, and one too large infinite.
  float read_number() {
    if (is_at('+') && !json_.substr(position_).starts_with("+-")) ++position_;
    double number = 0;
    const auto [stop, fault] =
        std::from_chars(json_.data() + position_, json_.data() + json_.size(), number);
    if (fault == std::errc::result_out_of_range) fail("a number in the range of float");
    if (fault != std::errc()) fail("a number");
    position_ = stop - json_.data();
    return static_cast<float>(number);
  }

  void skip_spaces() {
    position_ = std::min(json_.find_first_not_of(" \t\n\r", position_), json_.size());
  }

  bool is_at(char sign) {
    skip_spaces();
    return json_.substr(position_).starts_with(sign);
  }

  bool take(char sign) {
    const bool is_there = is_at(sign);
    if (is_there) ++position_;
    return is_there;
  }

  [[noreturn]] void fail(const char* expected) const {
    refuse(what_, " is malformed JSON: expected ", expected, " at byte ", position_);
  }

  std::string_view json_;
  const char* what_;
  size_t position_ = 0;
};

// Reading rounds twice, which takes the shortest digits of 7.038531e-26 to the next float.
std::string digits_of(float number) {
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  double reread = 0;
  std::from_chars(digits.data(), end, reread);
  if (static_cast<float>(reread) != number) {
    end = std::to_chars(digits.begin(), digits.end(), double{number}).ptr;
  }
  return {digits.data(), end};
}

std::string describe(sqlite3_value* value) {
  const int type = sqlite3_value_type(value);
  if (type == SQLITE_NULL) return "NULL";
  if (type == SQLITE_BLOB) return "a blob";
  const std::string_view shown = text_of(value);
  if (type != SQLITE_TEXT) return std::string(shown);
  return shown.size() <= kMostShown ? text("'", shown, "'") : "a long text";
}

Blob read_blob(sqlite3_value* value, Element element, const char* what) {
  if (sqlite3_value_type(value) != SQLITE_BLOB) {
    refuse(what, " is ", describe(value), ", but must be ", element == Element::int8 ? "an " : "a ",
           name_of(element), " blob or JSON text");
  }
  const Bytes bytes = bytes_of(value);
  if (element == Element::float32 && bytes.size() % sizeof(float) != 0) {
    refuse(what, " is a blob of ", bytes.size(), " bytes, but float32 needs a multiple of 4");
  }
  return {bytes.begin(), bytes.end()};
}

// Any bytes could be int8 or bits.
void check_element(sqlite3_value* value, Element element, const char* what) {
  if (sqlite3_value_type(value) != SQLITE_BLOB) return;
  const std::optional<Element> mark = marked_element(value);
  if (mark && mark != element) {
    refuse(what, " is marked as ", name_of(*mark), ", but must be ", name_of(element));
  }
  if (mark || element != Element::float32) return;
  if (const std::optional<BlobContents> contents = recognise_blob(bytes_of(value))) {
    refuse(what, " is a blob that holds ", contents->name, ", not float32; ", contents->remedy);
  }
}

std::string mismatch(Bytes vector, const VectorColumn& column, std::string_view what) {
  return text("dimension mismatch: ", what, " has ", vector.size() * 8 / bits_of(column.element),
              " dimensions, but the column ", in_quotes(column.name), " has ", column.dimension);
}

void check_vector(Bytes vector, const VectorColumn& column, std::string_view what) {
  if (vector.size() != column.bytes()) refuse(mismatch(vector, column, what));
  if (column.element == Element::bit) return;
  const std::vector<float> floats = floats_of(column.element, vector);
  const auto fault = plugin_check_vector(column.options.metric, floats.data(), column.dimension);
  if (fault != PLUGIN_VECTOR_GOOD) refuse(what, " ", plugin_describe_fault(fault));
}

Blob read_json_queries(sqlite3_value* value, const VectorColumn& column) {
  JsonReader reader(text_of(value), "the array of queries");
  Blob queries;
  reader.read_array([&] {
    const std::string what = text("query ", queries.size() / column.bytes());
    const Blob query = blob_of(column.element, reader.read_numbers(), what);
    check_vector(query, column, what);
    queries.insert(queries.end(), query.begin(), query.end());
  });
  reader.finish();
  return queries;
}

bool fits(sqlite3_value* value, ScalarColumn::Type type) {
  switch (type) {
    case ScalarColumn::Type::integer:
      return as_integer(value).has_value();
    case ScalarColumn::Type::boolean:
      return as_integer(value) == 0 || as_integer(value) == 1;
    case ScalarColumn::Type::real:
      return sqlite3_value_numeric_type(value) <= SQLITE_FLOAT;
    case ScalarColumn::Type::text:
      return sqlite3_value_type(value) != SQLITE_BLOB;
    default:
      return sqlite3_value_type(value) == SQLITE_BLOB;
  }
}

}  // namespace

std::optional<Element> marked_element(sqlite3_value* value) {
  const auto mark = static_cast<Element>(sqlite3_value_subtype(value));
  const bool is_known = mark >= Element::float32 && mark <= Element::int8;
  return is_known && sqlite3_value_type(value) == SQLITE_BLOB ? std::optional(mark) : std::nullopt;
}

Blob read_unchecked(sqlite3_value* value, Element element, const char* what) {
  if (sqlite3_value_type(value) != SQLITE_TEXT) return read_blob(value, element, what);
  JsonReader reader(text_of(value), what);
  const std::vector<float> components = reader.read_numbers();
  reader.finish();
  return blob_of(element, components, what);
}

Blob read_vector(sqlite3_value* value, const VectorColumn& column, const char* what) {
  check_element(value, column.element, what);
  Blob vector = read_unchecked(value, column.element, what);
  const bool is_double = vector.size() == 2 * column.bytes();
  if (column.element == Element::float32 && sqlite3_value_type(value) == SQLITE_BLOB &&
      (is_double || 2 * vector.size() == column.bytes())) {
    refuse(mismatch(vector, column, what), "; if the blob holds ",
           is_double ? "float64" : "float16", ", convert it to float32");
  }
  check_vector(vector, column, what);
  return vector;
}

Blob reread_vector(sqlite3_value* value, const VectorColumn& column) {
  Blob vector = read_blob(value, column.element, "the vector");
  check_vector(vector, column, "the vector");
  return vector;
}

Blob read_queries(sqlite3_value* value, const VectorColumn& column) {
  if (sqlite3_value_type(value) == SQLITE_TEXT) return read_json_queries(value, column);
  check_element(value, column.element, "the array of queries");
  Blob queries = read_blob(value, column.element, "the array of queries");
  const size_t bytes = column.bytes();
  for (size_t start = 0; start < queries.size(); start += bytes) {
    const Bytes query(&queries[start], std::min(bytes, queries.size() - start));
    check_vector(query, column, text("query ", start / bytes));
  }
  return queries;
}

std::string vector_to_json(sqlite3_value* value) {
  const Element element = marked_element(value).value_or(Element::float32);
  check_element(value, element, "the vector");
  std::string elements;
  for (const float component : floats_of(element, read_unchecked(value, element, "the vector"))) {
    if (!std::isfinite(component)) {
      refuse("the vector ", plugin_describe_fault(PLUGIN_VECTOR_NOT_FINITE));
    }
    elements += text(elements.empty() ? "" : ",", digits_of(component));
  }
  return text("[", elements, "]");
}

void check_scalar(sqlite3_value* value, const ScalarColumn& column) {
  if (!is_given(value) || fits(value, column.type)) return;
  refuse("cannot store ", describe(value), " in the ", name_of(column.type), " column ",
         in_quotes(column.name),
         column.type == ScalarColumn::Type::boolean ? ", which takes 0 or 1" : "");
}

int64_t read_integer(sqlite3_value* value, const char* what, int64_t least, int64_t most) {
  const std::optional<int64_t> integer = as_integer(value);
  if (!integer) refuse(what, " is ", describe(value), ", but must be an integer");
  if (*integer < least || *integer > most) {
    refuse(what, " is ", *integer, ", but must be from ", least, " to ", most);
  }
  return *integer;
}

double read_share(sqlite3_value* value, const char* what) {
  const int type = sqlite3_value_numeric_type(value);
  const bool is_number = type == SQLITE_INTEGER || type == SQLITE_FLOAT;
  const double share = is_number ? sqlite3_value_double(value) : 0;
  if (share <= 0 || share > 1) {
    refuse(what, " is ", describe(value), ", but must be a number above 0 and at most 1");
  }
  return share;
}

}  // namespace gpuann::sqlite
