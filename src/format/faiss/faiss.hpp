// Faiss's index files. docs/faiss.md says what is read and what is written.
//
// A file is one record, and records nest. They carry no lengths, so none can be skipped. Every
// index record starts with a tag and a header, and most arrays with the count of their elements.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "src/format/snapshot.hpp"
#include "src/format/stream.hpp"

namespace gpuann::faiss {

// Whether it has the look of the tag of any Faiss index, supported or not.
bool is_index_tag(std::string_view tag);

// `in` is just past the file's first `tag`.
std::unique_ptr<Index> read_index(const std::string& tag, Reader& in,
                                  const std::shared_ptr<Context>& context,
                                  const gpuann_index_options& overrides, Call& call);

void write_index(Writer& out, const Snapshot& snapshot, Call& call);

}  // namespace gpuann::faiss
