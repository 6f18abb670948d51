// Running a reader that a damaged file can crash or send into a loop, as it can the HDF5 library.
#pragma once

#include <functional>

#include "cli/files/layout.hpp"

namespace gpuann::cli {

// Calls `read` in a child process, with processor time to suit the size of `file`. A matrix that
// lies in the file is not copied.
Matrix read_isolated(const Bytes& file, const std::function<Matrix()>& read);

}  // namespace gpuann::cli
