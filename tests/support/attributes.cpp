#include "tests/support/attributes.hpp"

#include <algorithm>

namespace gpuann::test {
namespace {

// The library must not look at the value of a null.
constexpr int64_t kValueOfNull = 1;

bool has_set(const Condition& condition) {
  return condition.comparison == GPUANN_COMPARE_IN || condition.comparison == GPUANN_COMPARE_NOT_IN;
}

bool meets(const Condition& condition, std::optional<int64_t> value) {
  if (!value) return condition.comparison == GPUANN_COMPARE_IS_NULL;
  switch (condition.comparison) {
    case GPUANN_COMPARE_EQUAL:
      return *value == condition.value;
    case GPUANN_COMPARE_NOT_EQUAL:
      return *value != condition.value;
    case GPUANN_COMPARE_LESS:
      return *value < condition.value;
    case GPUANN_COMPARE_LESS_OR_EQUAL:
      return *value <= condition.value;
    case GPUANN_COMPARE_GREATER:
      return *value > condition.value;
    case GPUANN_COMPARE_GREATER_OR_EQUAL:
      return *value >= condition.value;
    case GPUANN_COMPARE_IN:
      return std::ranges::count(condition.members, *value) != 0;
    case GPUANN_COMPARE_NOT_IN:
      return std::ranges::count(condition.members, *value) == 0;
    default:
      return condition.comparison == GPUANN_COMPARE_IS_NOT_NULL;
  }
}

int64_t random_value(Random& random) {
  if (random.below(8) != 0) return random.below(7) - 2;
  return random.pick<int64_t>(
      {INT64_MIN, INT64_MIN + 1, int64_t{1} << 32, INT64_MAX - 1, INT64_MAX});
}

// As the library takes them.
struct TupleBuffers {
  TupleBuffers(const Tuples& tuples, Memory memory)
      : values(memory, values_of(tuples)), nulls(memory, nulls_of(tuples)) {}

  static Ids values_of(const Tuples& tuples) {
    Ids values;
    for (const Tuple& tuple : tuples) {
      for (const auto& value : tuple) values.push_back(value.value_or(kValueOfNull));
    }
    return values;
  }

  static Bytes nulls_of(const Tuples& tuples) {
    Bytes nulls(tuples.size());
    for (size_t row = 0; row < tuples.size(); ++row) {
      for (size_t i = 0; i < tuples[row].size(); ++i) nulls[row] |= (tuples[row][i] ? 0U : 1U) << i;
    }
    return nulls;
  }

  Buffer values;
  Buffer nulls;
};

}  // namespace

bool passes(const Predicate& predicate, const Tuple& tuple) {
  return std::ranges::all_of(
      predicate, [&](const Condition& each) { return meets(each, tuple.at(each.attribute)); });
}

std::string spelled(const Predicate& predicate) {
  const std::vector<std::string> names = {"=",  "!=", "<",      "<=",      ">",
                                          ">=", "in", "not in", "is null", "is not null"};
  std::string all;
  for (const Condition& each : predicate) {
    all += text("(a", each.attribute, " ", names.at(each.comparison - 1), " ",
                has_set(each) ? listed(each.members) : text(each.value), ")");
  }
  return all;
}

Tuples random_tuples(int64_t rows, int32_t attributes, Random& random) {
  Tuples tuples(rows, Tuple(attributes));
  for (Tuple& tuple : tuples) {
    for (auto& value : tuple) {
      if (random.below(8) != 0) value = random_value(random);
    }
  }
  return tuples;
}

Predicate random_predicate(int32_t attributes, Random& random) {
  Predicate predicate;
  for (int64_t left = random.pick({0, 1, 1, 1, 1, 2, 2, 3, 4}); left > 0; --left) {
    Condition condition{
        static_cast<int32_t>(random.below(2) == 0 ? 0 : random.below(attributes)),
        static_cast<int32_t>(GPUANN_COMPARE_EQUAL + random.below(GPUANN_COMPARE_IS_NOT_NULL))};
    if (condition.comparison < GPUANN_COMPARE_IN) condition.value = random_value(random);
    if (has_set(condition)) condition.members.resize(random.below(8));
    for (int64_t& member : condition.members) member = random_value(random);
    predicate.push_back(condition);
  }
  return predicate;
}

Predicates::Predicates(const Context& context, const std::vector<Predicate>& predicates) {
  std::vector<gpuann_condition> conditions;
  Ids offsets = {0};
  Ids members;
  for (const Predicate& predicate : predicates) {
    for (const Condition& each : predicate) {
      conditions.push_back(
          {each.attribute, each.comparison, has_set(each) ? std::ssize(each.members) : each.value});
      members.insert(members.end(), each.members.begin(), each.members.end());
    }
    offsets.push_back(std::ssize(conditions));
  }
  checked(gpuann_predicates_create, context.get(), std::ssize(predicates), conditions.data(),
          std::ssize(conditions), offsets.data(), members.data(), std::ssize(members), &handle_,
          nullptr);
}

int64_t add_tuples(Index& index, const Matrix& vectors, const Ids& ids, const Tuples& tuples,
                   int32_t replace, const Call& call) {
  const Input input(vectors, call.vectors);
  const Buffer id_buffer(call.ids, ids);
  const TupleBuffers given(tuples, call.ids);
  const auto how = sized(call.options);
  int64_t replaced = -1;
  checked(gpuann_index_add_with_attributes, index.get(), input.data(), vectors.type, vectors.rows,
          id_buffer.data<int64_t>(), given.values.data<int64_t>(), given.nulls.data<uint8_t>(),
          replace, &replaced, &how);
  return replaced;
}

void add_tuples(Index& index, const Encoded& rows, const Ids& ids, const Tuples& tuples,
                int32_t replace) {
  const TupleBuffers given(tuples, Memory::host);
  checked(gpuann_index_add_encoded_checked, index.get(), index.info().model_fingerprint,
          rows.lists.data(), rows.codes.data(), rows.stored.data(), std::ssize(ids), ids.data(),
          given.values.data<int64_t>(), given.nulls.data<uint8_t>(), replace, nullptr, nullptr);
}

void set_tuples(Index& index, const Ids& ids, const Tuples& tuples, uint32_t which, Bytes* found,
                const Call& call) {
  const Buffer id_buffer(call.ids, ids);
  const TupleBuffers given(tuples, call.ids);
  const Buffer flags(call.counts, ids.size(), 1);
  const auto how = sized(call.options);
  checked(gpuann_index_set_attributes, index.get(), id_buffer.data<int64_t>(), std::ssize(ids),
          given.values.data<int64_t>(), given.nulls.data<uint8_t>(), which,
          found != nullptr ? flags.data<uint8_t>() : nullptr, &how);
  if (found != nullptr) *found = flags.read<uint8_t>();
}

Tuples read_tuples(const Index& index, const Ids& ids, Bytes* found, const Call& call) {
  const size_t width = index.options().attributes;
  const Buffer id_buffer(call.ids, ids);
  const Buffer value_buffer(call.ids, ids.size() * width, sizeof(int64_t));
  const Buffer null_buffer(call.ids, ids.size(), 1);
  const Buffer flags(call.counts, ids.size(), 1);
  const auto how = sized(call.options);
  checked(gpuann_index_read_attributes, index.get(), id_buffer.data<int64_t>(), std::ssize(ids),
          value_buffer.data<int64_t>(), null_buffer.data<uint8_t>(),
          found != nullptr ? flags.data<uint8_t>() : nullptr, &how);
  if (found != nullptr) *found = flags.read<uint8_t>();

  const Ids values = value_buffer.read<int64_t>();
  const Bytes nulls = null_buffer.read<uint8_t>();
  Tuples tuples(ids.size(), Tuple(width));
  for (size_t i = 0; i < values.size(); ++i) {
    const bool is_null = (nulls[i / width] >> (i % width) & 1) != 0;
    if (is_null && values[i] != 0) throw std::logic_error(text("a null has the value ", values[i]));
    if (!is_null) tuples[i / width][i % width] = values[i];
  }
  return tuples;
}

Ids passing(const Predicate& predicate, const Ids& ids, const Tuples& tuples) {
  Ids passed;
  for (size_t row = 0; row < ids.size(); ++row) {
    if (passes(predicate, tuples.at(row))) passed.push_back(ids[row]);
  }
  return passed;
}

Verdict keeps_to(const Hits& hits, const std::vector<Predicate>& predicates, const Ids& ids,
                 const Tuples& tuples) {
  Ids passed;
  for (int64_t query = 0; query < hits.queries(); ++query) {
    const Predicate& predicate = predicates.at(predicates.size() == 1 ? 0 : query);
    if (query == 0 || predicates.size() > 1) passed = passing(predicate, ids, tuples);
    const Ids found = hits.ids_of(query);
    const auto is_stray = [&](int64_t id) { return std::ranges::find(passed, id) == passed.end(); };
    if (hits.counts[query] == std::min(hits.k, std::ssize(passed)) &&
        std::ranges::none_of(found, is_stray))
      continue;
    return failure("query ", query, " with ", spelled(predicate), " found ", hits.counts[query],
                   " of k ", hits.k, ": ", listed(found), ", where ", passed.size(),
                   " pass: ", listed(passed));
  }
  return {};
}

}  // namespace gpuann::test
