#include <algorithm>
#include <string>
#include <utility>

#include "src/format/faiss/faiss.hpp"
#include "src/format/file.hpp"
#include "src/format/format.hpp"
#include "src/format/native/body.hpp"
#include "src/format/native/envelope.hpp"
#include "src/format/stream.hpp"

namespace gpuann {
namespace {

class CallbackSource final : public Source {
 public:
  CallbackSource(gpuann_read_fn callback, void* user) : callback_(callback), user_(user) {}

  void read(std::span<std::byte> bytes) override {
    const int32_t result = callback_(user_, bytes.data(), bytes.size());
    if (result != 0) fail(GPUANN_IO_ERROR, "the read callback returned ", result);
  }

 private:
  gpuann_read_fn callback_;
  void* user_;
};

// It needs no bounds, since a Reader keeps to the size that it is given.
class MemorySource final : public Source {
 public:
  explicit MemorySource(const std::byte* start) : next_(start) {}

  void read(std::span<std::byte> bytes) override {
    std::copy_n(next_, bytes.size(), bytes.data());
    next_ += bytes.size();
  }

 private:
  const std::byte* next_;
};

std::unique_ptr<Index> load(std::shared_ptr<Context> context, Source& source, uint64_t size,
                            const gpuann_index_options& overrides, Call& call) {
  std::string tag(kTagBytes, '\0');
  if (size < tag.size()) fail(GPUANN_CORRUPT_DATA, "this is not an index: it has ", size, " bytes");
  source.read(std::as_writable_bytes(std::span(tag)));
  if (tag == native::kFirstTag) {
    native::VerifyingSource body(source, size);
    Reader in(body, body.body_size(), call);
    return native::read_body(in, std::move(context), overrides, call);
  }
  if (faiss::is_index_tag(tag)) {
    Reader in(source, size - tag.size(), call);
    return faiss::read_index(tag, in, context, overrides, call);
  }
  fail(GPUANN_CORRUPT_DATA, "this is not an index of gpuann or of Faiss: it starts with ",
       quoted_tag(tag));
}

}  // namespace

std::unique_ptr<Index> load_from_callback(std::shared_ptr<Context> context, gpuann_read_fn read,
                                          void* user, uint64_t size,
                                          const gpuann_index_options& overrides, Call& call) {
  CallbackSource source(read, user);
  return load(std::move(context), source, size, overrides, call);
}

std::unique_ptr<Index> load_from_file(std::shared_ptr<Context> context, const char* path,
                                      const gpuann_index_options& overrides, Call& call) {
  FileSource file(path);
  try {
    return load(std::move(context), file, file.size(), overrides, call);
  } catch (const Error& error) {
    if (error.status() != GPUANN_CORRUPT_DATA && error.status() != GPUANN_UNAVAILABLE) throw;
    fail(error.status(), "cannot load ", quoted_path(path), ": ", error.what());
  }
}

std::unique_ptr<Index> load_from_memory(std::shared_ptr<Context> context,
                                        std::span<const std::byte> data,
                                        const gpuann_index_options& overrides, Call& call) {
  MemorySource source(data.data());
  return load(std::move(context), source, data.size(), overrides, call);
}

}  // namespace gpuann
