// Vectors and scalars, from the values that users give. Errors call each one `what`.
#pragma once

#include <optional>
#include <vector>

#include "plugins/sqlite/storage/columns.hpp"

namespace gpuann::sqlite {

// Absent unless it is a blob that has the mark of one.
std::optional<Element> marked_element(sqlite3_value* value);

// A vector of any size, from JSON text or from a blob, which is taken at its word.
Blob read_unchecked(sqlite3_value* value, Element element, const char* what);

// One good vector for the column, from a blob or a JSON array.
Blob read_vector(sqlite3_value* value, const VectorColumn& column, const char* what);

// Likewise, but takes a blob for the column's type whatever else it looks like.
Blob reread_vector(sqlite3_value* value, const VectorColumn& column);

// Any number of them, end to end: from a blob, or from a JSON array of arrays.
Blob read_queries(sqlite3_value* value, const VectorColumn& column);

// The JSON array that reads back as the same blob.
std::string vector_to_json(sqlite3_value* value);

// As in a STRICT table, the column takes what its affinity turns into its type. NULL passes here.
void check_scalar(sqlite3_value* value, const ScalarColumn& column);

int64_t read_integer(sqlite3_value* value, const char* what, int64_t least = INT64_MIN,
                     int64_t most = INT64_MAX);

// A number above 0 and at most 1.
double read_share(sqlite3_value* value, const char* what);

}  // namespace gpuann::sqlite
