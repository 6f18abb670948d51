// A record is a vector, or an object that has one in a field: {"id": 7, "embedding": [1, 2, 3]}.
// The first record shows which field. One in an inner object is named by its path, such as
// doc.vector.
#include <nlohmann/json.hpp>
#include <streambuf>

#include "cli/files/arrays/arrays.hpp"
#include "cli/files/text/characters.hpp"
#include "cli/files/text/collector.hpp"
#include "cli/files/text/text_files.hpp"

namespace gpuann::cli {
namespace {

using Json = nlohmann::json;

// Lets the parser take one value after another from memory.
class TextBuffer : public std::streambuf {
 public:
  explicit TextBuffer(std::string_view all) {
    char* start = const_cast<char*>(all.data());
    setg(start, start, start + all.size());
  }

  // Gives false at the end.
  bool skip_blanks() {
    while (std::isspace(sgetc()) != 0) sbumpc();
    return sgetc() != EOF;
  }
  const char* place() const { return gptr(); }
  int64_t line_of(const char* at) const { return 1 + std::count<const char*>(eback(), at, '\n'); }
};

// 1 for an id, 2 for a vector, and 3 for a matrix. Databases export a vector as a string.
size_t depth_of(const Json& value) {
  if (value.is_number()) return 1;
  if (value.is_string()) {
    const Cell cell = classify(trimmed(value.get_ref<const std::string&>()));
    return cell == Cell::list ? 2 : is_number(cell) ? 1 : 0;
  }
  if (!value.is_array() || value.empty()) return 0;
  const auto is_scalar = [](const Json& each) { return !each.is_array() && depth_of(each) == 1; };
  if (!value[0].is_array()) return std::any_of(value.begin(), value.end(), is_scalar) ? 2 : 0;
  return !value[0].empty() && value[0][0].is_number() ? 3 : 0;
}

class JsonRows {
 public:
  JsonRows(const Source& source, const ShapeCheck& check)
      : source_(source), rows_(source.role, check) {}

  void add_record(const Json& record) {
    if (!record.is_object()) {
      if (!source_.column.empty()) fail("the record has no fields to pick from");
      return add_value(record);
    }
    if (name_.empty()) choose_field(record);
    if (!record.contains(field_)) fail("the record has no field '", name_, "', as the first has");
    add_value(record[field_]);
  }

  Matrix matrix() const { return rows_.matrix(); }

 private:
  struct Fields {
    std::vector<NamedArray> arrays;
    std::vector<Json::json_pointer> paths;
  };

  void list_fields(const Json& object, const std::string& prefix, const Json::json_pointer& path,
                   int levels, Fields& fields) const {
    for (const auto& [key, value] : object.items()) {
      if (value.is_object() && levels > 0) {
        list_fields(value, prefix + key + '.', path / key, levels - 1, fields);
        continue;
      }
      const size_t depth = depth_of(value);
      const Json& element = depth == 0 || !value.is_array() ? value
                            : depth == 2                    ? value[0]
                                                            : value[0][0];
      const bool of_row_ids = source_.role == Role::row_ids;
      const bool suits = depth >= 2 || (of_row_ids && (depth == 1 || key == "id"));
      const size_t dimensions = of_row_ids ? std::max<size_t>(depth, 1) : 2;
      fields.arrays.push_back({prefix + key, suits ? dimensions : 0, !element.is_number_float()});
      fields.paths.push_back(path / key);
    }
  }

  void choose_field(const Json& record) {
    constexpr int kMostLevels = 8;
    Fields fields;
    list_fields(record, "", Json::json_pointer(), kMostLevels, fields);
    const size_t chosen = choose_array(fields.arrays, source_, "field");
    name_ = fields.arrays[chosen].name;
    field_ = fields.paths[chosen];
  }

  void add_value(const Json& value) {
    if (depth_of(value) != 3) return add_row(value);
    for (const Json& row : value) add_row(row);
  }

  void add_row(const Json& row) {
    if (row.is_array()) {
      for (const Json& element : row) add_element(element);
    } else if (row.is_string() && depth_of(row) == 2) {
      rows_.add_list(trimmed(row.get_ref<const std::string&>()));
    } else if (rows_.of_ids()) {
      add_element(row);
    } else {
      fail("found ", row.type_name(), " where a vector should be");
    }
    rows_.end_row();
  }

  void add_element(const Json& element) {
    if (element.is_string()) {
      const auto& written = element.get_ref<const std::string&>();
      if (written.find(',') != written.npos) fail(excerpt(written), " is not a plain number");
      return rows_.add(trimmed(written));
    }
    if (!element.is_number()) fail("found ", element.type_name(), " where a number should be");
    rows_.of_ids() ? rows_.add(element.dump()) : rows_.add_component(element.get<double>());
  }

  const Source& source_;
  Collector rows_;
  std::string name_;
  Json::json_pointer field_;
};

}  // namespace

Matrix read_json(const Bytes& file, const Source& source, const ShapeCheck& check) {
  const Bytes contents = decoded(file);
  TextBuffer buffer(contents.view);
  std::istream stream(&buffer);
  JsonRows rows(source, check);
  while (buffer.skip_blanks()) {
    const char* start = buffer.place();
    std::optional<size_t> item;
    try {
      Json value;
      stream >> value;
      if (!value.is_array() || value.empty() || !value[0].is_structured()) {
        rows.add_record(value);
        continue;
      }
      for (item = 0; *item < value.size(); ++*item) rows.add_record(value[*item]);
    } catch (const Json::exception& error) {
      const std::string_view cause = error.what();  // it starts with a place within the value
      fail("line ", buffer.line_of(buffer.place() - 1), " is not JSON: ",
           cause.substr(cause.find(": ") == cause.npos ? 0 : cause.find(": ") + 2, 160));
    } catch (const std::runtime_error& error) {
      fail(item ? text("record ", *item) : text("line ", buffer.line_of(start)), ": ",
           error.what());
    }
  }
  return rows.matrix();
}

}  // namespace gpuann::cli
