#include "cli/files/formats.hpp"

#include <strings.h>

#include <cmath>
#include <utility>

#include "cli/files/flat.hpp"
#include "cli/files/npy.hpp"
#include "cli/files/text/characters.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {
namespace {

using namespace std::string_view_literals;

constexpr Format kFileFormats[] = {
    {"npy", Family::npy},
    {"npz", Family::npz},
    {"safetensors", Family::safetensors},
    {"hdf5", Family::hdf5},
    {"csv", Family::table, {}, ";,"},
    {"tsv", Family::table, {}, "\t"},
    {"txt", Family::table, {}, " "},
    {"jsonl", Family::json},
    {"fvecs", Family::vecs, Scalar::f32},
    {"bvecs", Family::vecs, Scalar::u8},
    {"ivecs", Family::vecs, Scalar::i32},
    {"fbin", Family::bin, Scalar::f32},
    {"f16bin", Family::bin, Scalar::f16},
    {"u8bin", Family::bin, Scalar::u8},
    {"i8bin", Family::bin, Scalar::i8},
    {"ibin", Family::bin, Scalar::i32},
    {"idx", Family::idx},
};

// Where two delimiters split as well, the earlier is taken: 1,5;2,5 has two numbers either way.
constexpr Format kAnyTable = {"", Family::table, {}, "\t;| ,"};

// The starts of files that are not read, with the way out.
constexpr std::pair<std::string_view, std::string_view> kForeignFormats[] = {
    {"PAR1",
     "Parquet, which is not read; in Python, give the column to gpuann.build, or run "
     "numpy.save(OUT, numpy.stack(pandas.read_parquet(IN)[COLUMN]))"},
    {"ARROW1",
     "Arrow (Feather), which is not read; in Python, give the column to gpuann.build, or run "
     "numpy.save(OUT, numpy.stack(pandas.read_feather(IN)[COLUMN]))"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
    {"\x28\xb5\x2f\xfd", "packed by zstd; pipe it through zstdcat, and name the file -"},
    {"\xfd\x37zXZ", "packed by xz; pipe it through xzcat, and name the file -"},
    {"BZh91AY", "packed by bzip2; pipe it through bzcat, and name the file -"},
    {"\x80\x04\x95", "a pickle, which is not read; save the array with numpy.save"},
    {"\x80\x05\x95", "a pickle, which is not read; save the array with numpy.save"},
};

const Format* format_by_signature(std::string_view start) {
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return &format_called("npz");
  // HDF5's may follow a block of the user's, such as MATLAB writes.
  for (size_t at = 0; at < start.size(); at = std::max<size_t>(512, 2 * at)) {
    if (start.substr(at).starts_with("\x89HDF\r\n\x1a\n")) return &format_called("hdf5");
  }
  if (is_idx(start)) return &format_called("idx");
  // The length of its header, as a uint64, and then that header.
  if (start.size() > 10 && start.substr(4, 6) == "\0\0\0\0{\""sv) {
    return &format_called("safetensors");
  }
  return nullptr;
}

// pgvector's [1,2,3] is JSON too, but a table's reader takes more of its relations.
bool looks_like_json(std::string_view contents) {
  std::string start;
  for (const char c : contents.substr(0, 256)) {
    if (c > ' ' && c <= '~') start += c;  // which skips any byte-order mark, and suits UTF-16
  }
  return start.starts_with("{\"") || start.starts_with("[[") || start.starts_with("[{");
}

// Small integers, read as floats, are subnormal or NaN.
bool are_plainly_floats(std::string_view bytes, const Layout& layout) {
  constexpr uint64_t kRowsToJudge = 16;
  bool suspect = false;
  for (uint64_t i = 0; i < std::min(layout.rows, kRowsToJudge) * layout.columns; ++i) {
    const size_t row = layout.offset + i / layout.columns * layout.row_stride;
    const auto value = load<float>(&bytes[row + i % layout.columns * sizeof(float)]);
    if (std::isnormal(value)) return true;
    suspect |= value != 0;
  }
  return !suspect;
}

// A pipe has no name, and big-ann's files have such as bigann-10M and query_gt100.bin.
const Format* format_by_sizes(const Source& source, std::string_view bytes) {
  const auto fitting = [&](std::string_view word) -> std::optional<Layout> {
    try {
      return parse_flat(bytes, format_called(word), source, any_shape);
    } catch (const std::runtime_error&) {
      return {};
    }
  };
  const auto ask = [&](std::string_view words) {
    fail("the file does not say what type its elements have; give ", source.flags, "format ",
         words);
  };
  if (holds_ids(source.role)) {
    for (const std::string_view word : {"ibin", "ivecs"}) {
      if (fitting(word)) return &format_called(word);
    }
    return nullptr;
  }
  // Three rows of 8 bytes are as long as one of 8 floats, so bytes are tried first.
  if (fitting("bvecs")) return &format_called("bvecs");
  for (const auto& [floats, integers] : {std::pair{"fbin", "ibin"}, {"fvecs", "ivecs"}}) {
    const auto layout = fitting(floats);
    if (!layout) continue;
    if (!are_plainly_floats(bytes, *layout)) ask(text(floats, " or ", integers));
    return &format_called(floats);
  }
  if (fitting("u8bin")) ask("u8bin or i8bin");
  if (fitting("f16bin")) ask("f16bin, if they are float16");
  return nullptr;
}

std::string format_words() {
  std::string words;
  for (const Format& format : kFileFormats) words += text(words.empty() ? "" : "|", format.word);
  return words;
}

}  // namespace

const Format& format_called(std::string_view word) {
  const Format* format = std::ranges::find(kFileFormats, word, &Format::word);
  if (format == std::end(kFileFormats)) fail('\'', word, "' is not one of ", format_words());
  return *format;
}

bool has_extension(std::string_view name, std::string_view extension) {
  const size_t size = extension.size();
  return name.size() >= size && strncasecmp(&name[name.size() - size], extension.data(), size) == 0;
}

const Format* named_format(std::string_view name) {
  for (const Format& format : kFileFormats) {
    const bool by_name = format.family == Family::vecs || format.family == Family::bin;
    if (by_name && has_extension(name, text('.', format.word))) return &format;
  }
  return nullptr;
}

const Format* evident_format(const Source& source, std::string_view start) {
  if (!source.format.empty()) return &format_called(source.format);
  if (is_npy(start)) return &format_called("npy");
  std::string_view name = source.path;
  if (has_extension(name, ".gz")) name.remove_suffix(3);
  if (const Format* format = named_format(without_crop(name))) return format;
  if (const Format* format = format_by_signature(start)) return format;
  for (const auto& [signature, description] : kForeignFormats) {
    if (start.starts_with(signature)) fail("this is ", description);
  }
  for (const std::string_view word : {"npy", "npz", "hdf5"}) {
    if (has_extension(name, text('.', word)))
      fail("the file does not start as .", word, " files do");
  }
  // These have no signature that every file must start with.
  for (const std::string_view word : {"safetensors", "jsonl"}) {
    if (has_extension(name, text('.', word))) return &format_called(word);
  }
  if (!looks_like_text(start) && !has_extension(name, ".csv") && !has_extension(name, ".tsv")) {
    return nullptr;
  }
  return looks_like_json(start) ? &format_called("jsonl") : &kAnyTable;
}

const Format& identify(const Source& source, std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (const Format* format = evident_format(source, bytes)) return *format;
  if (!source.usual_format.empty()) return format_called(source.usual_format);
  if (const Format* format = format_by_sizes(source, bytes)) return *format;
  fail("unknown format, or a file that is cut short; name the format with ", source.flags,
       "format ", format_words());
}

}  // namespace gpuann::cli
