// sqlite-vec's functions on vectors.
//
// Each is registered for any number of arguments. SQLite prefers a function of the very number, so
// sqlite-vec's own serve wherever it is loaded, before or after, and neither replaces the other.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "plugins/sqlite/query/modules.hpp"
#include "plugins/sqlite/table/values.hpp"

namespace gpuann::sqlite {
namespace {

struct Vector {
  Vector(sqlite3_value* value, Element type)
      : element(type), blob(read_unchecked(value, type, "the vector")) {
    if (blob.empty()) refuse("the vector is empty");
  }
  explicit Vector(sqlite3_value* value)
      : Vector(value, marked_element(value).value_or(Element::float32)) {}

  int64_t dimension() const { return std::ssize(blob) * 8 / bits_of(element); }

  void expect_numbers() const {
    if (element == Element::bit) refuse("the vector holds bits, but must be float32 or int8");
  }
  void expect(Element wanted) const {
    if (element != wanted)
      refuse("the vector is ", name_of(element), ", but must be ", name_of(wanted));
  }

  std::vector<float> components() const { return floats_of(element, blob); }

  Element element;
  Blob blob;
};

std::pair<Vector, Vector> read_alike(Values values) {
  std::pair<Vector, Vector> pair(values[0], values[1]);
  const auto& [one, other] = pair;
  if (one.element != other.element) {
    refuse("type mismatch: the vectors are ", name_of(one.element), " and ",
           name_of(other.element));
  }
  if (one.dimension() != other.dimension()) {
    refuse("dimension mismatch: the vectors have ", one.dimension(), " and ", other.dimension(),
           " dimensions");
  }
  return pair;
}

void give_components(sqlite3_context* result, Element element, std::span<const float> components) {
  give_vector(result, element, blob_of(element, components, "the result"));
}

double product(const std::vector<float>& one, const std::vector<float>& other) {
  return std::inner_product(one.begin(), one.end(), other.begin(), 0.0, std::plus<>(),
                            std::multiplies<double>());
}

// ---- Making and showing ----

template <Element kElement>
void construct(sqlite3_context* result, Values values) {
  give_vector(result, kElement, Vector(values[0], kElement).blob);
}

void give_length(sqlite3_context* result, Values values) {
  sqlite3_result_int64(result, Vector(values[0]).dimension());
}

void give_type(sqlite3_context* result, Values values) {
  give_text(result, name_of(Vector(values[0]).element));
}

// With six decimals, unlike gpuann_to_json.
void give_json(sqlite3_context* result, Values values) {
  constexpr unsigned kJsonSubtype = 'J';
  const Vector vector(values[0]);
  const char* format = vector.element == Element::float32 ? "%f" : "%.0f";
  std::string elements;
  for (const float component : vector.components()) {
    std::array<char, 64> digits{};
    sqlite3_snprintf(digits.size(), digits.data(), format, double{component});
    elements +=
        text(elements.empty() ? "" : ",", std::isfinite(component) ? digits.data() : "null");
  }
  give_text(result, text("[", elements, "]"));
  sqlite3_result_subtype(result, kJsonSubtype);
}

// ---- Changing ----

template <class Operation>
void combine(sqlite3_context* result, Values values) {
  const auto [one, other] = read_alike(values);
  one.expect_numbers();
  std::vector<float> components = one.components();
  std::ranges::transform(components, other.components(), components.begin(), Operation());
  give_components(result, one.element, components);
}

void normalize(sqlite3_context* result, Values values) {
  const Vector vector(values[0]);
  vector.expect(Element::float32);
  std::vector<float> components = vector.components();
  const double length = std::sqrt(product(components, components));
  if (length == 0) refuse("the vector is zero, and so has no direction");
  for (float& component : components) component = static_cast<float>(component / length);
  give_components(result, vector.element, components);
}

void slice(sqlite3_context* result, Values values) {
  const Vector vector(values[0]);
  const int64_t start = read_integer(values[1], "the start", 0, vector.dimension() - 1);
  const int64_t end = read_integer(values[2], "the end", start + 1, vector.dimension());
  const int64_t bits = bits_of(vector.element);
  if (start * bits % 8 != 0 || end * bits % 8 != 0) {
    refuse("a slice of bits must start and end at multiples of 8");
  }
  give_vector(result, vector.element,
              Bytes(vector.blob).subspan(start * bits / 8, (end - start) * bits / 8));
}

void quantize_binary(sqlite3_context* result, Values values) {
  const Vector vector(values[0]);
  vector.expect_numbers();
  std::vector<float> components = vector.components();
  for (float& component : components) component = component > 0 ? 1 : 0;
  give_components(result, Element::bit, components);
}

// Spreads -1 to 1 over int8, and rounds towards 0.
void quantize_int8(sqlite3_context* result, Values values) {
  constexpr float kStep = 2.0F / 255;
  const Vector vector(values[0]);
  vector.expect(Element::float32);
  if (sqlite3_stricmp(std::string(text_of(values[1])).c_str(), "unit") != 0) {
    refuse("the range of vec_quantize_int8 must be 'unit'");
  }
  std::vector<float> components = vector.components();
  for (float& component : components) {
    const double steps = (component + 1.0) / kStep + INT8_MIN;
    component = static_cast<float>(std::trunc(std::clamp<double>(steps, INT8_MIN, INT8_MAX)));
  }
  give_components(result, Element::int8, components);
}

// ---- Distances ----

void give_l1(sqlite3_context* result, Values values) {
  const auto [one, other] = read_alike(values);
  one.expect_numbers();
  const double distance = l1_distance(one.element, one.blob, other.blob);
  if (one.element == Element::float32) return sqlite3_result_double(result, distance);
  sqlite3_result_int64(result, static_cast<int64_t>(distance));
}

void give_l2(sqlite3_context* result, Values values) {
  const auto [one, other] = read_alike(values);
  one.expect_numbers();
  std::vector<float> differences = one.components();
  std::ranges::transform(differences, other.components(), differences.begin(), std::minus<>());
  sqlite3_result_double(result, static_cast<float>(std::sqrt(product(differences, differences))));
}

// Beside a zero vector it is NaN, which SQLite gives as NULL.
void give_cosine(sqlite3_context* result, Values values) {
  const auto [one, other] = read_alike(values);
  one.expect_numbers();
  const std::vector<float> a = one.components();
  const std::vector<float> b = other.components();
  const double cosine = product(a, b) / std::sqrt(product(a, a) * product(b, b));
  sqlite3_result_double(result, static_cast<float>(1 - cosine));
}

void give_hamming(sqlite3_context* result, Values values) {
  const auto [one, other] = read_alike(values);
  one.expect(Element::bit);
  sqlite3_result_double(result, static_cast<double>(hamming_distance(one.blob, other.blob)));
}

template <void (*kFunction)(sqlite3_context*, Values), int kArguments>
void count_arguments(sqlite3_context* result, Values values) {
  if (std::ssize(values) != kArguments) {
    refuse("wrong number of arguments: the function takes ", kArguments);
  }
  kFunction(result, values);
}

template <void (*kFunction)(sqlite3_context*, Values), int kArguments>
constexpr Function vec_function(const char* name) {
  constexpr int kResultSubtype = 0x1000000;  // SQLITE_RESULT_SUBTYPE, from 3.45
  return {name, -1, SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS | SQLITE_SUBTYPE | kResultSubtype,
          call_guarded<count_arguments<kFunction, kArguments>>};
}

constexpr std::array kVecFunctions = {
    vec_function<construct<Element::float32>, 1>("vec_f32"),
    vec_function<construct<Element::int8>, 1>("vec_int8"),
    vec_function<construct<Element::bit>, 1>("vec_bit"),
    vec_function<give_length, 1>("vec_length"),
    vec_function<give_type, 1>("vec_type"),
    vec_function<give_json, 1>("vec_to_json"),
    vec_function<combine<std::plus<>>, 2>("vec_add"),
    vec_function<combine<std::minus<>>, 2>("vec_sub"),
    vec_function<normalize, 1>("vec_normalize"),
    vec_function<slice, 3>("vec_slice"),
    vec_function<quantize_binary, 1>("vec_quantize_binary"),
    vec_function<quantize_int8, 2>("vec_quantize_int8"),
    vec_function<give_l1, 2>("vec_distance_l1"),
    vec_function<give_l2, 2>("vec_distance_l2"),
    vec_function<give_cosine, 2>("vec_distance_cosine"),
    vec_function<give_hamming, 2>("vec_distance_hamming"),
};

}  // namespace

std::span<const Function> vec_functions() { return kVecFunctions; }

}  // namespace gpuann::sqlite
