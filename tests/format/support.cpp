#include "tests/format/support.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <stdexcept>

namespace gpuann::test {

Index small_index(const Context& context, int64_t rows) {
  Index index(context, 5,
              {.metric = GPUANN_METRIC_COSINE,
               .lists = 3,
               .subquantizers = 3,
               .bits = 4,
               .refine = GPUANN_ON,
               .vector_type = GPUANN_TYPE_F16});
  index.train(clustered(100, 5, 1));
  index.add(clustered(rows, 5, 2), shuffled(sequence(rows, 3, 7), 3));
  return index;
}

Folder::Folder() : path_(std::filesystem::temp_directory_path() / "gpuann-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Folder::names() const {
  std::set<std::string> sorted;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    sorted.insert(entry.path().filename());
  }
  std::string joined;
  for (const std::string& name : sorted) joined += (joined.empty() ? "" : " ") + name;
  return joined;
}

Bytes read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
}

void write_file(const std::string& path, const Bytes& bytes) {
  std::ofstream(path, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

void save_file(const Index& index, const std::string& path, const Call& call, int32_t format) {
  const auto how = sized(call.options);
  checked(gpuann_index_save_file, index.get(), format, path.c_str(), &how);
}

Index load_file(const Context& context, const std::string& path) {
  gpuann_index* loaded = nullptr;
  checked(gpuann_index_load_file, context.get(), path.c_str(), nullptr, &loaded, nullptr);
  return Index(loaded);
}

}  // namespace gpuann::test
