#include "cli/files/bytes.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <new>

#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

struct CloseFile {
  void operator()(FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<FILE, CloseFile>;

[[noreturn]] void fail_with_errno() { fail(std::strerror(errno)); }

Bytes map(int descriptor, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) fail_with_errno();
  const std::shared_ptr<void> owner(start, [size](void* mapping) { munmap(mapping, size); });
  return {{static_cast<const char*>(start), size}, owner};
}

class Inflater {
 public:
  explicit Inflater(std::string_view input) : input_(input) {
    constexpr int kGzipOnly = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  size_t read(char* to) {
    stream_.next_out = reinterpret_cast<Bytef*>(to);
    stream_.avail_out = kPieceBytes;
    while (stream_.avail_out > 0 && !finished_) step();
    return kPieceBytes - stream_.avail_out;
  }

 private:
  void step() {
    const size_t offered = std::min(input_.size(), kPieceBytes);
    stream_.next_in = reinterpret_cast<const Bytef*>(input_.data());
    stream_.avail_in = offered;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input_.remove_prefix(offered - stream_.avail_in);

    if (status == Z_STREAM_END) {
      finished_ = input_.find_first_not_of('\0') == input_.npos;  // blocks are padded with zeros
      inflateReset(&stream_);  // bgzip and `cat a.gz b.gz` write several members
    } else if (status == Z_BUF_ERROR) {
      fail("the gzip data is cut short");
    } else if (status != Z_OK) {
      fail("the gzip data is damaged: ", stream_.msg ? stream_.msg : zError(status));
    }
  }

  std::string_view input_;
  z_stream stream_{};
  bool finished_ = false;
};

File create_file(const std::string& path) {
  File file(std::fopen(path.c_str(), "wb"));
  if (!file) fail_with_errno();
  return file;
}

void write_and_close(File file, std::string_view contents, bool synced) {
  if (std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fflush(file.get()) != 0 || (synced && fsync(fileno(file.get())) != 0) ||
      std::fclose(file.release()) != 0) {
    fail_with_errno();
  }
}

}  // namespace

// A large block is grown by realloc without a copy, so the peak is the data's own size.
Bytes gather(const Preview& preview, const std::function<size_t(char* to)>& read) {
  std::unique_ptr<char, void (*)(void*)> block(nullptr, std::free);
  size_t size = 0;
  size_t capacity = 0;
  for (size_t piece = 1; piece > 0; size += piece) {
    if (capacity - size < kPieceBytes) {
      capacity += capacity / 4 + kPieceBytes;
      char* old = block.release();
      char* grown = static_cast<char*>(std::realloc(old, capacity));
      block.reset(grown ? grown : old);
      if (!grown) throw std::bad_alloc();
    }
    piece = read(block.get() + size);
    if (size == 0 && piece == kPieceBytes) preview({block.get(), piece});
  }
  const std::string_view view(block.get(), size);
  return {view, std::move(block)};
}

Bytes read_file(const std::string& path, const Preview& preview) {
  const File file(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"));
  struct stat status {};
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_with_errno();
  if (S_ISREG(status.st_mode) && status.st_size > 0 && std::ftell(file.get()) == 0) {
    return map(fileno(file.get()), status.st_size);
  }
  return gather(preview, [&](char* to) {
    const size_t size = std::fread(to, 1, kPieceBytes, file.get());
    if (std::ferror(file.get())) fail_with_errno();
    return size;
  });
}

bool looks_gzipped(std::string_view bytes) { return bytes.starts_with("\x1f\x8b\x08"); }

Bytes gunzip(std::string_view bytes, const Preview& preview) {
  Inflater inflater(bytes);
  return gather(preview, [&](char* to) { return inflater.read(to); });
}

void check_writable(const std::string& path) {
  namespace fs = std::filesystem;
  if (fs::is_directory(path)) fail(std::strerror(EISDIR));
  const fs::path target = fs::exists(path) ? fs::path(path) : fs::absolute(path).remove_filename();
  if (access(target.c_str(), W_OK) != 0) fail_with_errno();
}

void replace_file(const std::string& path, std::string_view contents) {
  namespace fs = std::filesystem;
  const fs::file_status old = fs::status(path);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    return write_and_close(create_file(path), contents, false);
  }

  const fs::path target = fs::weakly_canonical(path);  // a link is followed, not replaced
  const std::string draft = text(target.native(), ".", getpid(), ".tmp");
  try {
    File file = create_file(draft);
    if (fs::exists(old)) fs::permissions(draft, old.permissions());
    write_and_close(std::move(file), contents, true);
    fs::rename(draft, target);
  } catch (...) {
    std::remove(draft.c_str());
    throw;
  }
}

}  // namespace gpuann::cli
