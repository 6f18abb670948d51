// Writing results as matrices, in the format that the file's name gives.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace gpuann::cli {

// These fail before any long work. `others` are the command's other files, which `path` must not
// overwrite.
using Paths = std::initializer_list<std::string_view>;
void check_output(const std::string& path, Paths others);
void check_ids_output(const std::string& path, Paths others);        // .npy, .ivecs or .ibin
void check_distances_output(const std::string& path, Paths others);  // .npy, .fvecs or .fbin

void write_ids(const std::string& path, std::span<const int64_t> ids, int64_t columns);
void write_distances(const std::string& path, std::span<const float> distances, int64_t columns);

}  // namespace gpuann::cli
