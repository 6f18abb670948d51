// The formats that hold one matrix after a small header: vecs, bin, IDX and .npy. The parsers take
// untrusted bytes, and allocate nothing that a header asks for.
#pragma once

#include <optional>
#include <string_view>

#include "cli/files/formats.hpp"

namespace gpuann::cli {

constexpr bool is_flat(const Format& format) { return format.family <= Family::npy; }

bool is_idx(std::string_view start);

// big-ann-benchmarks names the first 1,000 rows of base.fbin as base.fbin.crop_nb_1000.
std::string_view without_crop(std::string_view name);

// What the start of a file claims.
Layout parse_header(std::string_view start, const Format& format, const Source& source);

// The same for a whole file, which must bear its header out.
Layout parse_flat(std::string_view bytes, const Format& format, const Source& source,
                  const ShapeCheck& check);

}  // namespace gpuann::cli
