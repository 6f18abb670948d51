#include "src/format/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <system_error>
#include <utility>

namespace gpuann {
namespace {

constexpr size_t kMaxShownPath = 256;
constexpr int kMaxLinks = 40;  // as many as Linux follows

template <class SystemCall>
auto uninterrupted(const SystemCall& system_call) {
  auto result = system_call();
  while (result < 0 && errno == EINTR) result = system_call();
  return result;
}

[[noreturn]] void cannot(const char* action, const std::string& path, std::string_view reason) {
  fail(GPUANN_IO_ERROR, "cannot ", action, " ", quoted_path(path), ": ", reason);
}

[[noreturn]] void cannot(const char* action, const std::string& path, int error_number) {
  cannot(action, path, std::generic_category().message(error_number));
}

void require_regular(const struct stat& status, const char* action, const std::string& path) {
  if (S_ISDIR(status.st_mode)) cannot(action, path, EISDIR);
  if (!S_ISREG(status.st_mode)) cannot(action, path, "it is not a regular file");
}

// A write past the limit would end the process with SIGXFSZ.
bool within_size_limit(uint64_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

// Where the last part of a path starts.
size_t name_start(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? 0 : slash + 1;
}

// Unlike realpath(), this also follows a link to a file that does not exist yet.
std::string follow_links(const std::string& path) {
  std::string followed = path;
  std::array<char, PATH_MAX> target{};
  for (int links = 0; links <= kMaxLinks; ++links) {
    const ssize_t length = readlink(followed.c_str(), target.data(), target.size());
    if (length <= 0) return followed;
    followed.resize(target[0] == '/' ? 0 : name_start(followed));
    followed.append(target.data(), length);
  }
  cannot("write", path, ELOOP);
}

// Each is tried, but only root may give a file away, and some file systems have no modes.
void copy_permissions(const struct stat& old, int file) {
  constexpr auto kSameOwner = static_cast<uid_t>(-1);
  const bool same_group =
      fchown(file, old.st_uid, old.st_gid) == 0 || fchown(file, kSameOwner, old.st_gid) == 0;
  // Another group must not gain what was granted to the old one.
  const mode_t withheld = same_group ? 0 : S_IRWXG & ~((old.st_mode & S_IRWXO) << 3U);
  fchmod(file, old.st_mode & ACCESSPERMS & ~withheld);
}

}  // namespace

std::string quoted_path(std::string_view path) {
  if (path.size() <= kMaxShownPath) return text("'", path, "'");
  return text("'...", path.substr(path.size() - kMaxShownPath), "'");
}

bool Descriptor::open(int folder, const std::string& name, int flags, unsigned mode) {
  number_ = uninterrupted(
      [&] { return openat(folder, name.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode); });
  return number_ >= 0;
}

bool Descriptor::close() {
  // Linux frees the descriptor even when it is interrupted.
  return number_ < 0 || ::close(std::exchange(number_, -1)) == 0 || errno == EINTR;
}

FileSink::FileSink(std::string path, uint64_t size) : path_(std::move(path)) {
  struct stat old {};
  const bool replacing = stat(path_.c_str(), &old) == 0;
  require(replacing || errno == ENOENT);
  if (replacing && S_ISCHR(old.st_mode)) {
    require(file_.open(AT_FDCWD, path_, O_WRONLY));
    return;
  }
  // Not even a pipe, since the loss of its reader would end the process with SIGPIPE.
  if (replacing) require_regular(old, "write", path_);
  if (!within_size_limit(size)) cannot("write", path_, EFBIG);
  create_temporary(replacing);
  if (replacing) copy_permissions(old, file_.get());
}

FileSink::~FileSink() {
  if (!temporary_.empty()) unlinkat(folder_.get(), temporary_.c_str(), 0);
}

void FileSink::create_temporary(bool replacing) {
  const std::string target = follow_links(path_);
  // A link in /proc may lead to a file that no longer has a name.
  if (replacing) require(access(target.c_str(), F_OK) == 0);
  name_ = target.substr(name_start(target));
  if (name_.empty()) cannot("write", path_, ENOENT);
  require(folder_.open(AT_FDCWD, target.substr(0, name_start(target)) + ".", O_DIRECTORY));

  // The old file may be private, so the new one is too until it is given the old one's mode.
  const mode_t mode = replacing ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  for (int64_t attempt = 0; temporary_.empty(); ++attempt) {
    std::string name = text(".gpuann-", getpid(), "-", attempt, ".tmp");
    const bool created = file_.open(folder_.get(), name, O_WRONLY | O_CREAT | O_EXCL, mode);
    require(created || errno == EEXIST);
    if (created) temporary_ = std::move(name);
  }
}

void FileSink::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        uninterrupted([&] { return ::write(file_.get(), bytes.data(), bytes.size()); });
    require(written >= 0);
    if (written == 0) cannot("write", path_, ENOSPC);
    bytes = bytes.subspan(written);
  }
}

void FileSink::commit() {
  if (temporary_.empty()) return require(file_.close());
  require(uninterrupted([&] { return fsync(file_.get()); }) == 0);
  require(file_.close());
  require(renameat(folder_.get(), temporary_.c_str(), folder_.get(), name_.c_str()) == 0);
  temporary_.clear();
  // EINVAL: this file system cannot sync a folder.
  require(uninterrupted([&] { return fsync(folder_.get()); }) == 0 || errno == EINVAL);
}

void FileSink::require(bool succeeded) const {
  if (!succeeded) cannot("write", path_, errno);
}

FileSource::FileSource(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  require(file_.open(AT_FDCWD, path_, O_RDONLY | O_NONBLOCK));
  struct stat status {};
  require(fstat(file_.get(), &status) == 0);
  require_regular(status, "read", path_);
  size_ = static_cast<uint64_t>(status.st_size);
}

void FileSource::read(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t got =
        uninterrupted([&] { return ::read(file_.get(), bytes.data(), bytes.size()); });
    require(got >= 0);
    if (got == 0) corrupt("it was cut short while it was being read");
    bytes = bytes.subspan(got);
  }
}

void FileSource::require(bool succeeded) const {
  if (!succeeded) cannot("read", path_, errno);
}

}  // namespace gpuann
