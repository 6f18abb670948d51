// For the cases about saving and loading: handmade bytes, scratch folders, and the calls on paths.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/cases.hpp"

namespace gpuann::test {

constexpr std::initializer_list<int32_t> kFormats = {GPUANN_FORMAT_NATIVE, GPUANN_FORMAT_FAISS};
constexpr int64_t kHugeCount = int64_t{1} << 40U;

// Little-endian fields, one after another.
struct Fields {
  Bytes bytes;

  template <class T>
  Fields& array(const std::vector<T>& values) {
    const auto* start = reinterpret_cast<const uint8_t*>(values.data());
    bytes.insert(bytes.end(), start, start + values.size() * sizeof(T));
    return *this;
  }

  // With the count of its elements in front.
  template <class T>
  Fields& counted(const std::vector<T>& values) {
    return i64(std::ssize(values)).array(values);
  }

  Fields& tag(std::string_view tag) { return array(Bytes(tag.begin(), tag.end())); }
  Fields& u8(uint8_t value) { return array(Bytes{value}); }
  Fields& i32(int32_t value) { return array(std::vector{value}); }
  Fields& i64(int64_t value) { return array(Ids{value}); }
  Fields& f32(float value) { return array(Floats{value}); }
  Fields& then(const Fields& more) { return array(more.bytes); }
};

// A change to a handmade file, and what the refusal of the result must say.
template <class File>
struct Damage {
  std::function<void(File&)> apply;
  const char* message;
  gpuann_status status = GPUANN_CORRUPT_DATA;
};

template <class File>
void check_refusals(const std::vector<Damage<File>>& damages) {
  const Context context("cpu");
  for (const Damage<File>& damage : damages) {
    File file;
    damage.apply(file);
    CHECK(FAILS(damage.status, Index::load(context, file.bytes()), damage.message));
  }
}

// An index with every part that either format can give one of ours.
Index small_index(const Context& context, int64_t rows = 40);

// It is removed with all that it holds.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  std::string names() const;  // sorted, with spaces between them

 private:
  std::string path_;
};

Bytes read_file(const std::string& path);
void write_file(const std::string& path, const Bytes& bytes);
void save_file(const Index& index, const std::string& path, const Call& call = {},
               int32_t format = GPUANN_FORMAT_NATIVE);
Index load_file(const Context& context, const std::string& path);

}  // namespace gpuann::test
