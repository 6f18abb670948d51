// HDF5, as ann-benchmarks and h5py write it. The HDF5 library needs some thirty others, so it is
// opened only when such a file is met. The calls made here are the same in every release
// from 1.10.5.
#include <dlfcn.h>

#if __has_include(<hdf5/serial/hdf5.h>)
#include <hdf5/serial/hdf5.h>
#else
#include <hdf5.h>
#endif

#include <memory>
#include <optional>
#include <vector>

#include "cli/files/arrays/arrays.hpp"
#include "cli/files/arrays/isolated.hpp"
#include "cli/text.hpp"

#define HDF5(function) reinterpret_cast<decltype(&(function))>(symbol(#function))

namespace gpuann::cli {
namespace {

void* open_library() {
  for (const char* name : {"libhdf5_serial.so", "libhdf5.so"}) {
    for (const char* version : {".320", ".310", ".200", ".103"}) {
      if (void* library = dlopen(text(name, version).c_str(), RTLD_NOW)) return library;
    }
  }
  fail("this is HDF5, and the HDF5 library is not installed; run apt-get install libhdf5-dev, or ",
       "save the data set with numpy.save");
}

void* symbol(const char* name) {
  static void* const library = open_library();
  void* address = dlsym(library, name);
  if (address == nullptr) fail("the HDF5 library lacks ", name);
  return address;
}

template <class Status>
Status sound(Status status) {
  if (status < 0)
    fail("the HDF5 file is damaged or cut short, or too new for the installed library");
  return status;
}

// An identifier of the library's, of any kind.
class Handle {
 public:
  explicit Handle(hid_t id) : id_(sound(id)) {}
  ~Handle() { HDF5(H5Idec_ref)(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// The library would copy the image twice, but its allocator may be one that gives the same bytes.
Handle open_image(std::string_view bytes) {
  constexpr unsigned kReadOnly = 0;  // the header's macro for it calls the library
  void* start = const_cast<char*>(bytes.data());
  sound(HDF5(H5open)());
  HDF5(H5Eset_auto2)(H5E_DEFAULT, nullptr, nullptr);
  const Handle access(HDF5(H5Pcreate)(*static_cast<hid_t*>(symbol("H5P_CLS_FILE_ACCESS_ID_g"))));
  H5FD_file_image_callbacks_t in_place{
      .image_malloc = [](size_t, H5FD_file_image_op_t, void* image) { return image; },
      .image_memcpy = [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
      .image_realloc = [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
      .image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; },
      .udata_copy = [](void* image) { return image; },
      .udata_free = [](void*) { return 0; },
      .udata = start};
  sound(HDF5(H5Pset_fapl_core)(access, kPieceBytes, false));
  sound(HDF5(H5Pset_file_image_callbacks)(access, &in_place));
  sound(HDF5(H5Pset_file_image)(access, start, bytes.size()));
  return Handle(HDF5(H5Fopen)("/dev/null/image", kReadOnly, access));  // no file may have its name
}

std::vector<uint64_t> shape_of(hid_t data_set) {
  const Handle space(HDF5(H5Dget_space)(data_set));
  std::vector<hsize_t> shape(sound(HDF5(H5Sget_simple_extent_ndims)(space)));
  sound(HDF5(H5Sget_simple_extent_dims)(space, shape.data(), nullptr));
  return {shape.begin(), shape.end()};
}

// h5py keeps booleans as an enumeration of one byte.
std::optional<Scalar> scalar_of(hid_t type) {
  const H5T_class_t kind = HDF5(H5Tget_class)(type);
  const size_t size = HDF5(H5Tget_size)(type);
  if (kind == H5T_ENUM && size == 1) return Scalar::i8;
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return {};
  if (HDF5(H5Tget_precision)(type) != 8 * size) return {};
  if (kind == H5T_FLOAT) {
    const size_t bias = HDF5(H5Tget_ebias)(type);
    if (size == 2 && bias == 15) return Scalar::f16;
    if (size == 4 && bias == 127) return Scalar::f32;
    if (size == 8 && bias == 1023) return Scalar::f64;
    return {};
  }
  if (!std::has_single_bit(size) || size > 8) return {};
  const bool is_signed = HDF5(H5Tget_sign)(type) == H5T_SGN_2;
  return static_cast<Scalar>(2 * std::countr_zero(size) + (is_signed ? 1 : 0));
}

// Links to other files are not followed. Groups may form a cycle, so the walk has limits.
void list_data_sets(hid_t group, const std::string& prefix, hid_t links, int& budget,
                    std::vector<NamedArray>& found) {
  constexpr size_t kLongestPath = 1024;
  H5G_info_t info;
  sound(HDF5(H5Gget_info)(group, &info));
  for (hsize_t i = 0; i < info.nlinks && budget-- > 0 && prefix.size() < kLongestPath; ++i) {
    char name[kLongestPath] = {};
    sound(HDF5(H5Lget_name_by_idx)(group, ".", H5_INDEX_NAME, H5_ITER_INC, i, name, sizeof name,
                                   links));
    const hid_t opened = HDF5(H5Oopen)(group, name, links);
    if (opened < 0) {
      // One in a newer format may be what is meant, and then fails with the cause.
      if (HDF5(H5Oexists_by_name)(group, name, links) > 0)
        found.push_back({prefix + name, 2, false});
      continue;
    }
    const Handle object(opened);
    const H5I_type_t kind = HDF5(H5Iget_type)(object);
    if (kind == H5I_GROUP) list_data_sets(object, prefix + name + '/', links, budget, found);
    if (kind != H5I_DATASET) continue;
    const std::optional<Scalar> scalar = scalar_of(Handle(HDF5(H5Dget_type)(object)));
    found.push_back(
        {prefix + name, scalar ? shape_of(object).size() : 0, scalar && is_integer(*scalar)});
  }
}

std::string distance_of(hid_t file) {
  if (HDF5(H5Aexists)(file, "distance") <= 0) return {};
  const Handle attribute(HDF5(H5Aopen)(file, "distance", H5P_DEFAULT));
  const Handle type(HDF5(H5Aget_type)(attribute));
  const Handle space(HDF5(H5Aget_space)(attribute));
  char word[64] = {};
  if (HDF5(H5Tget_class)(type) != H5T_STRING || HDF5(H5Tget_size)(type) >= sizeof word ||
      HDF5(H5Sget_simple_extent_npoints)(space) != 1) {
    return {};
  }
  sound(HDF5(H5Aread)(attribute, type, word));
  if (HDF5(H5Tis_variable_str)(type) <= 0) return word;
  const std::unique_ptr<char, herr_t (*)(void*)> held(load<char*>(word), HDF5(H5free_memory));
  return held ? held.get() : "";
}

bool lacks_chunks(hid_t data_set, hid_t storage) {
  if (HDF5(H5Pget_layout)(storage) != H5D_CHUNKED) return false;
  const std::vector<uint64_t> shape = shape_of(data_set);
  std::array<hsize_t, 2> chunk{};
  sound(HDF5(H5Pget_chunk)(storage, chunk.size(), chunk.data()));
  uint64_t needed = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    needed *= (shape[axis] - 1) / std::max<hsize_t>(chunk[axis], 1) + 1;
  }
  hsize_t present = 0;
  sound(HDF5(H5Dget_num_chunks)(data_set, Handle(HDF5(H5Dget_space)(data_set)), &present));
  return present < needed;
}

void check_filters(hid_t storage) {
  for (int i = 0; i < HDF5(H5Pget_nfilters)(storage); ++i) {
    char name[64] = {};
    const H5Z_filter_t filter = sound(HDF5(H5Pget_filter2)(storage, i, nullptr, nullptr, nullptr,
                                                           sizeof name - 1, name, nullptr));
    if (HDF5(H5Zfilter_avail)(filter) > 0) continue;
    fail("it is packed by the filter ", excerpt(name),
         ", which the HDF5 library lacks; save it with ", "compression='gzip', or with none");
  }
}

Matrix read_data_set(const Bytes& file, hid_t data_set, const ShapeCheck& check) {
  const Handle type(HDF5(H5Dget_type)(data_set));
  const std::optional<Scalar> scalar = scalar_of(type);
  if (!scalar) fail("its type must be float16, float32, float64 or an integer");
  Layout layout =
      shaped({.scalar = *scalar, .big_endian = HDF5(H5Tget_order)(type) == H5T_ORDER_BE},
             shape_of(data_set));
  check(layout.rows, layout.columns);
  const uint64_t size = element_bytes(layout);
  if (size == 0) return {file, layout};

  const Handle storage(HDF5(H5Dget_create_plist)(data_set));
  if (HDF5(H5Pget_external_count)(storage) != 0 || HDF5(H5Pget_layout)(storage) == H5D_VIRTUAL) {
    fail("its values are kept in other files; save it with numpy.save");
  }
  if (const haddr_t offset = HDF5(H5Dget_offset)(data_set); offset != HADDR_UNDEF) {
    if (offset > file.view.size() || size > file.view.size() - offset)
      fail("the file is cut short");
    layout.offset = offset;
    return {file, layout};
  }
  check_filters(storage);
  // Values that were never written would read as zeros, and take any amount of memory.
  const uint64_t most_packing = HDF5(H5Pget_nfilters)(storage) > 0 ? 1032 : 1;  // deflate's
  const uint64_t stored = std::min<uint64_t>(HDF5(H5Dget_storage_size)(data_set), file.view.size());
  if (size > stored * most_packing || lacks_chunks(data_set, storage)) {
    fail("some of its values were never written");
  }
  const auto values = std::make_shared<std::vector<char>>(size);
  sound(HDF5(H5Dread)(data_set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values->data()));
  return {bytes_of(values), layout};
}

// ann-benchmarks' names, by Role.
std::string usual_name(const std::vector<NamedArray>& data_sets, Role role) {
  constexpr std::array kNames = {"train", "test", "", "neighbors"};
  const auto has = [&](const char* name) {
    return std::ranges::count(data_sets, name, &NamedArray::name) > 0;
  };
  return has("train") && has("test") ? kNames[static_cast<size_t>(role)] : "";
}

Matrix read_chosen(const Bytes& file, const Source& source, const ShapeCheck& check) {
  const Handle root = open_image(file.view);
  const Handle links(HDF5(H5Pcreate)(*static_cast<hid_t*>(symbol("H5P_CLS_LINK_ACCESS_ID_g"))));
  sound(HDF5(H5Pset_elink_cb)(
      links, [](auto...) -> herr_t { return -1; }, nullptr));

  std::vector<NamedArray> data_sets;
  int budget = 4096;
  list_data_sets(root, "", links, budget, data_sets);
  Source wanted = source;
  if (wanted.column.starts_with('/')) wanted.column.erase(0, 1);
  if (wanted.column.empty()) wanted.column = usual_name(data_sets, source.role);
  if (budget < 0 && wanted.column.empty()) {
    fail("it has many data sets; pick one with ", source.flags, "column NAME");
  }
  const std::string name =
      budget < 0 ? wanted.column : data_sets[choose_array(data_sets, wanted, "data set")].name;

  Matrix matrix = concerning(text("data set '", name, '\''), [&] {
    return read_data_set(file, Handle(HDF5(H5Oopen)(root, name.c_str(), links)), check);
  });
  matrix.distance = distance_of(root);
  return matrix;
}

}  // namespace

Matrix read_hdf5(const Bytes& file, const Source& source, const ShapeCheck& check) {
  symbol("H5open");  // a child of a process with threads may not load libraries
  return read_isolated(file, [&] { return read_chosen(file, source, check); });
}

}  // namespace gpuann::cli
