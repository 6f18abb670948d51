// NumPy's .npz: a zip archive of .npy files, read by minizip.
#include <minizip/unzip.h>

#include <memory>
#include <vector>

#include "cli/files/arrays/arrays.hpp"
#include "cli/files/flat.hpp"
#include "cli/files/npy.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

class Archive {
 public:
  explicit Archive(std::string_view bytes) : bytes_(bytes) {
    zlib_filefunc64_def functions{};
    functions.opaque = this;
    functions.zopen64_file = [](void* self, const void*, int) { return self; };
    functions.zread_file = [](void* self, void*, void* to, uLong size) -> uLong {
      Archive& archive = *static_cast<Archive*>(self);
      const size_t copied = archive.bytes_.copy(static_cast<char*>(to), size, archive.place_);
      archive.place_ += copied;
      return copied;
    };
    functions.ztell64_file = [](void* self, void*) -> ZPOS64_T {
      return static_cast<Archive*>(self)->place_;
    };
    functions.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) -> long {
      Archive& archive = *static_cast<Archive*>(self);
      if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += archive.place_;
      if (origin == ZLIB_FILEFUNC_SEEK_END) offset += archive.bytes_.size();
      if (offset > archive.bytes_.size()) return -1;
      archive.place_ = offset;
      return 0;
    };
    functions.zclose_file = functions.zerror_file = [](void*, void*) { return 0; };
    zip_.reset(unzOpen2_64("", &functions));
    if (!zip_) fail("the zip archive is empty, cut short or damaged");
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  bool next() {
    const int status = unzGoToNextFile(zip_.get());
    if (status != UNZ_END_OF_LIST_OF_FILE) require(status);
    return status == UNZ_OK;
  }

  unz64_file_pos position() const {
    unz64_file_pos position;
    require(unzGetFilePos64(zip_.get(), &position));
    return position;
  }
  void go_to(const unz64_file_pos& position) { require(unzGoToFilePos64(zip_.get(), &position)); }

  std::string name() const {
    char name[1024] = {};
    require(unzGetCurrentFileInfo64(zip_.get(), nullptr, name, sizeof name - 1, nullptr, 0, nullptr,
                                    0));
    return name;
  }

  std::string start() {
    std::string start(kHeaderBytes, '\0');
    require(unzOpenCurrentFile(zip_.get()));
    start.resize(require(unzReadCurrentFile(zip_.get(), start.data(), kHeaderBytes)));
    return start;
  }

  Bytes extract(const Preview& preview) {
    require(unzOpenCurrentFile(zip_.get()));
    Bytes member = gather(preview, [&](char* to) {
      return require(unzReadCurrentFile(zip_.get(), to, kPieceBytes));
    });
    require(unzCloseCurrentFile(zip_.get()));  // which compares the checksum
    return member;
  }

 private:
  static constexpr unsigned kHeaderBytes = 4096;

  static size_t require(int status) {
    if (status < 0) fail("the zip archive is damaged, or is not packed as NumPy packs it");
    return status;
  }

  std::string_view bytes_;
  size_t place_ = 0;
  std::unique_ptr<void, int (*)(unzFile)> zip_{nullptr, unzClose};
};

NamedArray describe_member(std::string name, std::string_view start) {
  NamedArray array{std::move(name)};
  try {
    array.dimensions = npy_dimensions(start);
    array.integers = is_integer(parse_npy(start).scalar);
  } catch (const std::runtime_error&) {
    if (array.dimensions <= 2) array.dimensions = 0;  // such as an array of strings
  }
  return array;
}

}  // namespace

Matrix read_npz(const Bytes& file, const Source& source, const ShapeCheck& check) {
  constexpr std::string_view kExtension = ".npy";
  Archive archive(file.view);
  std::vector<NamedArray> arrays;
  std::vector<unz64_file_pos> positions;
  do {
    std::string name = archive.name();
    if (name.starts_with("xl/") || name == "content.xml") {
      fail("this is a spreadsheet's workbook; save the sheet as CSV");
    }
    if (name.ends_with("/data.pkl")) {
      fail("this is from torch.save, which is not read; save the tensor as safetensors or .npy");
    }
    if (!name.ends_with(kExtension)) continue;
    name.resize(name.size() - kExtension.size());
    positions.push_back(archive.position());
    arrays.push_back(describe_member(name, archive.start()));
  } while (archive.next());
  if (arrays.empty()) fail("this zip archive holds no .npy file; unpack it");
  if (std::ranges::count(arrays, "indices", &NamedArray::name) > 0 &&
      std::ranges::count(arrays, "indptr", &NamedArray::name) > 0 && source.column.empty()) {
    fail("this is a sparse matrix of SciPy's; save its toarray() with numpy.save");
  }

  const size_t chosen = choose_array(arrays, source, "array");
  archive.go_to(positions[chosen]);
  return concerning(text("array '", arrays[chosen].name, '\''), [&] {
    const Bytes member = archive.extract([&](std::string_view start) {
      const Layout claimed = parse_npy(start);
      check(claimed.rows, claimed.columns);
    });
    return Matrix{member, parse_flat(member.view, format_called("npy"), source, check)};
  });
}

}  // namespace gpuann::cli
