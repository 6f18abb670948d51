// Attributes and predicates the plain way, and the calls that take them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/handles.hpp"

namespace gpuann::test {

using Tuple = std::vector<std::optional<int64_t>>;  // the attributes of one row
using Tuples = std::vector<Tuple>;

struct Condition {
  int32_t attribute;
  int32_t comparison;
  int64_t value = 0;
  Ids members = {};  // in its place, for a set
};

using Predicate = std::vector<Condition>;

bool passes(const Predicate& predicate, const Tuple& tuple);
std::string spelled(const Predicate& predicate);

// Values are mostly from a few near 0, and otherwise null or at the ends of int64_t.
Tuples random_tuples(int64_t rows, int32_t attributes, Random& random);
Predicate random_predicate(int32_t attributes, Random& random);

class Predicates {
 public:
  Predicates(const Context& context, const std::vector<Predicate>& predicates);
  Predicates(const Predicates&) = delete;
  Predicates& operator=(const Predicates&) = delete;
  ~Predicates() { gpuann_predicates_destroy(handle_); }

  const gpuann_predicates* get() const { return handle_; }

 private:
  gpuann_predicates* handle_ = nullptr;
};

// Attributes lie where `call` has the ids. This gives the number of rows that were replaced.
int64_t add_tuples(Index& index, const Matrix& vectors, const Ids& ids, const Tuples& tuples,
                   int32_t replace = 0, const Call& call = {});
void add_tuples(Index& index, const Encoded& rows, const Ids& ids, const Tuples& tuples,
                int32_t replace = 0);

// With no `found`, every id must be there.
void set_tuples(Index& index, const Ids& ids, const Tuples& tuples,
                uint32_t which = GPUANN_ALL_ATTRIBUTES, Bytes* found = nullptr,
                const Call& call = {});
Tuples read_tuples(const Index& index, const Ids& ids, Bytes* found = nullptr,
                   const Call& call = {});

// Each query has k hits or all that pass its predicate, and no others. There is one predicate, or
// one for each query, and one tuple for each of `ids`, the rows that may be found.
Verdict keeps_to(const Hits& hits, const std::vector<Predicate>& predicates, const Ids& ids,
                 const Tuples& tuples);

Ids passing(const Predicate& predicate, const Ids& ids, const Tuples& tuples);

}  // namespace gpuann::test
