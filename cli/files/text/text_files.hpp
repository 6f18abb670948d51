// Files of text, which are parsed into floats, or into int64 if they hold ids.
#pragma once

#include <string_view>

#include "cli/files/layout.hpp"
#include "cli/files/source.hpp"

namespace gpuann::cli {

// CSV and its relations, with the best of these `delimiters`.
Matrix read_table(const Bytes& file, std::string_view delimiters, const Source& source,
                  const ShapeCheck& check);

// JSON Lines, or one JSON array of what those lines would be.
Matrix read_json(const Bytes& file, const Source& source, const ShapeCheck& check);

}  // namespace gpuann::cli
