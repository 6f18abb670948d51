// The options of a vector column, which are written as name=value.
#pragma once

#include "plugins/sqlite/storage/columns.hpp"
#include "plugins/sqlite/storage/tokens.hpp"

namespace gpuann::sqlite {

inline bool is_options(Tokens tokens) { return tokens.size() >= 2 && tokens[1] == "="; }

// Adds any number of them.
void read_options(Tokens tokens, VectorColumn& column);

// Refuses those that do not go together, and fills in the defaults.
void settle_options(VectorColumn& column);

}  // namespace gpuann::sqlite
