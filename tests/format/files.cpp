// Saving to a path is all or nothing, and leaves alone what it should not replace.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <future>

#include "tests/format/support.hpp"
#include "tests/support/process.hpp"

namespace gpuann::test {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSeveralBlocks = 30000;  // rows of small_index()

int64_t open_descriptors() { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); }

void limit_file_size(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

DEVICE_CASE("a file holds the bytes that a callback gets") {
  const Context context(device);
  const Index index = small_index(context);
  const Folder folder;
  const std::string name(255, 'n');  // the longest there can be
  for (const int32_t format : kFormats) {
    save_file(index, folder / name, {}, format);
    CHECK(folder.names() == name);
    CHECK(read_file(folder / name) == index.save(format));
    CHECK(load_file(context, folder / name).save(format) == index.save(format));
  }
}

TEST_CASE("errors name the path and the reason and leave nothing behind") {
  const Context context("cpu");
  const Index index = small_index(context);
  const Folder folder;
  fs::create_directory(folder / "folder");
  fs::create_symlink("loop", folder / "loop");
  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  write_file(folder / "text", Bytes(100, 't'));
  const int64_t descriptors = open_descriptors();

  const std::vector<std::pair<std::string, std::string>> reasons = {
      {folder / "missing/index", "No such file or directory"},
      {folder / "missing/", "No such file or directory"},
      {"", "No such file or directory"},
      {folder / "folder", "Is a directory"},
      {folder / "text/index", "Not a directory"},
      {folder / "loop", "Too many levels of symbolic links"},
      {folder / "pipe", "not a regular file"},
  };
  for (const auto& reason : reasons) {
    CHECK(FAILS(GPUANN_IO_ERROR, save_file(index, reason.first), reason.first, reason.second));
    CHECK(FAILS(GPUANN_IO_ERROR, load_file(context, reason.first), reason.first, reason.second));
  }
  CHECK(FAILS(GPUANN_IO_ERROR, save_file(index, folder / std::string(600, 'n')), "too long"));
  CHECK(FAILS(GPUANN_CORRUPT_DATA, load_file(context, folder / "text"), folder / "text"));
  CHECK(folder.names() == "folder loop pipe text");
  CHECK(fs::is_fifo(folder / "pipe"));
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("a replaced file keeps its mode and a new one follows the umask") {
  const Index index = small_index(Context("cpu"));
  const Folder folder;
  const mode_t old_mask = umask(027);
  save_file(index, folder / "index");
  CHECK(fs::status(folder / "index").permissions() == fs::perms{0640});
  for (const fs::perms mode : {fs::perms{0600}, fs::perms{0666}, fs::perms{0444}}) {
    fs::permissions(folder / "index", mode);
    save_file(index, folder / "index");
    CHECK(fs::status(folder / "index").permissions() == mode);
  }
  umask(old_mask);
}

TEST_CASE("saving through links replaces their target") {
  const Context context("cpu");
  const Folder folder;
  fs::create_directory(folder / "data");
  fs::create_symlink(folder / "data/relative", folder / "absolute");
  fs::create_symlink("../index", folder / "data/relative");
  for (const int64_t rows : {10, 20}) {  // at first there is no target
    save_file(small_index(context, rows), folder / "absolute");
    CHECK(fs::is_symlink(folder / "absolute"));
    CHECK(fs::is_symlink(folder / "data/relative"));
    CHECK(load_file(context, folder / "index").info().rows == rows);
  }
}

TEST_CASE("a character device is written in place") {
  const Index index(Context("cpu"), 3);
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  termios raw{};
  tcgetattr(terminal, &raw);
  cfmakeraw(&raw);
  tcsetattr(terminal, TCSANOW, &raw);

  save_file(index, ptsname(terminal));
  Bytes received;
  for (uint8_t byte = 0; read(terminal, &byte, 1) == 1;) received.push_back(byte);
  CHECK(received == index.save());
  close(terminal);
}

TEST_CASE("a cancelled save leaves the old file") {
  const Index index = small_index(Context("cpu"), kSeveralBlocks);
  const Folder folder;
  write_file(folder / "index", {1, 2, 3});
  for (const bool at_the_end : {false, true}) {
    Progress stop = [&](int64_t done, int64_t total) { return !at_the_end || done == total; };
    CHECK(FAILS(GPUANN_CANCELLED, save_file(index, folder / "index", reporting_to(stop))));
    CHECK(folder.names() == "index");
    CHECK(read_file(folder / "index") == Bytes{1, 2, 3});
  }
}

TEST_CASE("a load during saves sees a whole file") {
  const Context context("cpu");
  const Folder folder;
  const auto keep_saving = [&](int64_t rows) {
    const Index index = small_index(context, rows);
    for (int32_t i = 0; i < 5; ++i) save_file(index, folder / "index");
  };
  keep_saving(10);
  std::future<void> first = std::async(std::launch::async, keep_saving, 10);
  std::future<void> second = std::async(std::launch::async, keep_saving, kSeveralBlocks);
  do {
    const int64_t rows = load_file(context, folder / "index").info().rows;
    REQUIRE((rows == 10 || rows == kSeveralBlocks));
  } while (second.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready);
  first.get();
  second.get();
  CHECK(folder.names() == "index");
}

TEST_SUITE("fork") {
  TEST_CASE("running out of room leaves the old file and a live process") {
    const Folder folder;
    write_file(folder / "index", {1, 2, 3});
    const auto save = [&](const Call& call) {
      const Index index = small_index(Context("cpu"), kSeveralBlocks);
      return FAILS(GPUANN_IO_ERROR, save_file(index, folder / "index", call), "File too large");
    };
    CHECK(passes_in_child([&] {
      limit_file_size(1000);
      return save({});
    }));
    CHECK(passes_in_child([&] {  // as on a full disk, one write is short and the next fails
      signal(SIGXFSZ, SIG_IGN);
      Progress fill = [](int64_t done, int64_t /*total*/) {
        limit_file_size(done + 1000);
        return false;
      };
      return save(reporting_to(fill));
    }));
    CHECK(folder.names() == "index");
    CHECK(read_file(folder / "index") == Bytes{1, 2, 3});
  }

  TEST_CASE("a kill during a save leaves the old file") {
    const Folder folder;
    write_file(folder / "index", {1, 2, 3});
    const pid_t child = fork();
    if (child == 0) {
      Progress die = [](int64_t /*done*/, int64_t /*total*/) { return raise(SIGKILL) != 0; };
      save_file(small_index(Context("cpu"), kSeveralBlocks), folder / "index", reporting_to(die));
      _exit(EXIT_FAILURE);
    }
    int status = 0;
    REQUIRE((child > 0 && waitpid(child, &status, 0) == child));
    CHECK(WTERMSIG(status) == SIGKILL);
    CHECK(read_file(folder / "index") == Bytes{1, 2, 3});

    const Index index = small_index(Context("cpu"));
    save_file(index, folder / "index");
    CHECK(read_file(folder / "index") == index.save());
  }
}

}  // namespace
}  // namespace gpuann::test
