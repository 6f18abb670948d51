#include "cli/files/read.hpp"

#include <limits>
#include <memory>
#include <utility>

#include "cli/files/arrays/arrays.hpp"
#include "cli/files/flat.hpp"
#include "cli/files/text/text_files.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

bool is_sound(std::string_view bytes, const Source& source) {
  try {
    const Format& format = identify(source, bytes);
    if (is_flat(format)) parse_flat(bytes, format, source, any_shape);
    return is_flat(format);
  } catch (const std::runtime_error&) {
    return false;
  }
}

// A header that does not parse is reported later, when the whole file is there to be judged.
void check_claim(std::string_view start, const Source& source, const ShapeCheck& check) {
  const Format* format = evident_format(source, start);
  if (format == nullptr || !is_flat(*format)) return;
  Layout claimed;
  try {
    claimed = parse_header(start, *format, source);
  } catch (const std::runtime_error&) {
    return;
  }
  check(claimed.rows, claimed.columns);
}

Bytes contents_of(const Source& source, const ShapeCheck& check) {
  return read_file(source.path, [&](std::string_view start) {
    if (!looks_gzipped(start)) check_claim(start, source, check);
  });
}

// A .fbin of 559,903 rows starts as gzip does, so a file that is sound as it stands is left alone.
Bytes uncompressed(const Bytes& contents, const Source& source, const ShapeCheck& check) {
  if (!looks_gzipped(contents.view) || is_sound(contents.view, source)) return contents;
  return gunzip(contents.view, [&](std::string_view start) { check_claim(start, source, check); });
}

Matrix parse_matrix(const Bytes& contents, const Source& source, const ShapeCheck& check) {
  const Bytes file = uncompressed(contents, source, check);
  const Format& format = identify(source, file.view);
  switch (format.family) {
    case Family::npz:
      return read_npz(file, source, check);
    case Family::safetensors:
      return read_safetensors(file, source, check);
    case Family::hdf5:
      return read_hdf5(file, source, check);
    case Family::json:
      return read_json(file, source, check);
    case Family::table:
      return read_table(file, format.delimiters, source, check);
    default:
      if (source.column.empty()) return {file, parse_flat(file.view, format, source, check)};
      fail("the format ", format.word, " holds one matrix, so ", source.flags,
           "column has nothing to pick");
  }
}

template <class From, class To>
void copy_as(std::string_view bytes, const Layout& layout, To* to) {
  for (uint64_t r = 0; r < layout.rows; ++r) {
    const char* row = bytes.data() + layout.offset + r * layout.row_stride;
    for (uint64_t c = 0; c < layout.columns; ++c) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8_t is a number here
      *to++ = static_cast<To>(load<From>(row + c * layout.column_stride, layout.big_endian));
    }
  }
}

// Halves are copied as their bits.
template <class To>
void copy_elements(std::string_view bytes, const Layout& layout, To* to) {
  switch (layout.scalar) {
    case Scalar::u8:
      return copy_as<uint8_t>(bytes, layout, to);
    case Scalar::i8:
      return copy_as<int8_t>(bytes, layout, to);
    case Scalar::u16:
    case Scalar::f16:
    case Scalar::bf16:
      return copy_as<uint16_t>(bytes, layout, to);
    case Scalar::i16:
      return copy_as<int16_t>(bytes, layout, to);
    case Scalar::u32:
      return copy_as<uint32_t>(bytes, layout, to);
    case Scalar::i32:
      return copy_as<int32_t>(bytes, layout, to);
    case Scalar::u64:
      return copy_as<uint64_t>(bytes, layout, to);
    case Scalar::i64:
      return copy_as<int64_t>(bytes, layout, to);
    case Scalar::f32:
      return copy_as<float>(bytes, layout, to);
    case Scalar::f64:
      return copy_as<double>(bytes, layout, to);
  }
}

// The matrix as dense rows of `Element`, which stands for the scalar `wanted`.
template <class Element>
Bytes dense(const Bytes& file, const Layout& layout, Scalar wanted) {
  const size_t count = layout.rows * layout.columns;
  const char* first = file.view.data() + layout.offset;
  const bool in_place = layout.scalar == wanted && (!layout.big_endian || sizeof(Element) == 1) &&
                        layout.column_stride == sizeof(Element) &&
                        layout.row_stride == layout.columns * sizeof(Element) &&
                        reinterpret_cast<uintptr_t>(first) % alignof(Element) == 0;
  if (in_place) return {{first, count * sizeof(Element)}, file.owner};

  const auto copy = std::make_shared<std::vector<Element>>(count);
  copy_elements(file.view, layout, copy->data());
  return bytes_of(copy);
}

}  // namespace

Vectors parse_vectors(const Bytes& contents, const Source& source, const ShapeCheck& check) {
  const Matrix matrix = parse_matrix(contents, source, check);
  const Bytes& file = matrix.bytes;
  const Layout& layout = matrix.layout;
  if (layout.columns > std::numeric_limits<int32_t>::max()) {
    fail("the vectors have ", layout.columns, " components, which is too many");
  }
  const auto vectors = [&](const Bytes& rows, int32_t type) {
    return Vectors{rows,
                   type,
                   static_cast<int32_t>(layout.columns),
                   static_cast<int64_t>(layout.rows),
                   matrix.remark.empty() ? "" : text(source.name(), ": ", matrix.remark),
                   matrix.distance};
  };
  switch (layout.scalar) {
    case Scalar::u8:
      return vectors(dense<uint8_t>(file, layout, Scalar::u8), GPUANN_TYPE_U8);
    case Scalar::i8:
      return vectors(dense<int8_t>(file, layout, Scalar::i8), GPUANN_TYPE_I8);
    case Scalar::f16:
      return vectors(dense<uint16_t>(file, layout, Scalar::f16), GPUANN_TYPE_F16);
    case Scalar::bf16:
      return vectors(dense<uint16_t>(file, layout, Scalar::bf16), GPUANN_TYPE_BF16);
    default:
      return vectors(dense<float>(file, layout, Scalar::f32), GPUANN_TYPE_F32);
  }
}

IdMatrix parse_ids(const Bytes& contents, const Source& source, const ShapeCheck& check) {
  const Matrix read = parse_matrix(contents, source, check);
  const Layout& layout = read.layout;
  if (!is_integer(layout.scalar)) fail("ids must be integers, and the file holds floating point");
  IdMatrix matrix{std::vector<int64_t>(layout.rows * layout.columns),
                  static_cast<int64_t>(layout.rows), static_cast<int64_t>(layout.columns)};
  copy_elements(read.bytes.view, layout, matrix.ids.data());
  if (layout.scalar == Scalar::u64 && source.role == Role::row_ids) {
    for (const uint64_t id : matrix.ids) {
      if (!std::in_range<int64_t>(id)) fail("id ", id, " is too large: ids are below 2^63");
    }
  }
  return matrix;
}

Vectors read_vectors(const Source& source, const ShapeCheck& check) {
  return concerning(source.name(),
                    [&] { return parse_vectors(contents_of(source, check), source, check); });
}

IdMatrix read_ids(const Source& source, const ShapeCheck& check) {
  return concerning(source.name(),
                    [&] { return parse_ids(contents_of(source, check), source, check); });
}

Vectors read_queries(const Source& source, int32_t dimension) {
  return read_vectors(source, [&](uint64_t, uint64_t columns) {
    if (std::cmp_equal(columns, dimension)) return;
    fail("the queries have dimension ", columns, ", but the vectors to search have dimension ",
         dimension);
  });
}

}  // namespace gpuann::cli
