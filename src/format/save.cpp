#include <algorithm>
#include <optional>

#include "src/format/faiss/faiss.hpp"
#include "src/format/file.hpp"
#include "src/format/format.hpp"
#include "src/format/native/body.hpp"
#include "src/format/native/envelope.hpp"
#include "src/format/snapshot.hpp"
#include "src/format/stream.hpp"

namespace gpuann {
namespace {

class CallbackSink final : public Sink {
 public:
  CallbackSink(gpuann_write_fn callback, void* user) : callback_(callback), user_(user) {}

  void write(std::span<const std::byte> bytes) override {
    const int32_t result = callback_(user_, bytes.data(), bytes.size());
    if (result != 0) fail(GPUANN_IO_ERROR, "the write callback returned ", result);
  }

 private:
  gpuann_write_fn callback_;
  void* user_;
};

// It needs no bounds, since a Writer keeps to the size that it is given.
class MemorySink final : public Sink {
 public:
  explicit MemorySink(std::byte* start) : next_(start) {}

  void write(std::span<const std::byte> bytes) override {
    next_ = std::copy_n(bytes.data(), bytes.size(), next_);
  }

 private:
  std::byte* next_;
};

// Measures an index, and holds it still until it has been written.
class Saver {
 public:
  Saver(const Index& index, Format format, Call& call)
      : snapshot_(index, format == Format::model ? Saved::no_rows : Saved::everything, call),
        native_(format != Format::faiss),
        call_(call) {
    Writer measure;
    write_body(measure);
    body_size_ = measure.position();
  }

  uint64_t size() const { return native_ ? native::file_size(body_size_) : body_size_; }

  void write(Sink& sink) {
    if (!native_) return write_blocks(sink);
    native::SealingSink sealed(sink, body_size_);
    write_blocks(sealed);
  }

 private:
  void write_body(Writer& out) {
    (native_ ? native::write_body : faiss::write_index)(out, snapshot_, call_);
  }

  void write_blocks(Sink& sink) {
    Writer out(sink, body_size_, call_);
    write_body(out);
    if (out.position() != body_size_) fail(GPUANN_INTERNAL, "the index fell short of its size");
  }

  Snapshot snapshot_;
  bool native_;
  Call& call_;
  uint64_t body_size_ = 0;
};

}  // namespace

void save_to_callback(const Index& index, Format format, gpuann_write_fn write, void* user,
                      Call& call) {
  CallbackSink sink(write, user);
  Saver(index, format, call).write(sink);
}

void save_to_file(const Index& index, Format format, const char* path, Call& call) {
  std::optional<Saver> saver(std::in_place, index, format, call);
  FileSink file(path, saver->size());
  saver->write(file);
  saver.reset();  // so that changes to the index need not wait for the disk
  file.commit();
}

void save_to_memory(const Index& index, Format format, std::span<std::byte> buffer, uint64_t& size,
                    Call& call) {
  Saver saver(index, format, call);
  size = saver.size();
  if (buffer.data() == nullptr) return;
  if (buffer.size() < saver.size()) {
    fail(GPUANN_BUFFER_TOO_SMALL, "capacity is ", buffer.size(), ", and the index needs ",
         saver.size(), " bytes");
  }
  MemorySink sink(buffer.data());
  saver.write(sink);
}

}  // namespace gpuann
