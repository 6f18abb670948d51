// The native format, against files made by hand from docs/file-format.md.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "tests/format/support.hpp"
#include "tests/support/attributes.hpp"

namespace gpuann::test {
namespace {

constexpr size_t kHeaderBytes = 32;
constexpr size_t kBlockBytes = size_t{256} * 1024;

Fields section(std::string_view tag, const Fields& contents) {
  return Fields().tag(tag).counted(contents.bytes);
}

Bytes sealed(const Bytes& body, int64_t version = 1) {
  Fields file;
  uint64_t checksum = 0;
  const auto seal = [&](const Bytes& block) {
    checksum = XXH3_64bits_withSeed(block.data(), block.size(), checksum);
    file.array(block).array(std::vector{checksum});
  };
  seal(Fields().tag("\x89GPUANN\n").i64(version).i64(std::ssize(body)).bytes);
  for (size_t start = 0; start < body.size(); start += kBlockBytes) {
    const auto first = body.begin() + static_cast<ptrdiff_t>(start);
    seal(Bytes(first, first + std::min<ptrdiff_t>(kBlockBytes, body.end() - first)));
  }
  return file.bytes;
}

// Of a file with one block.
Bytes body_of(const Bytes& file) { return {file.begin() + kHeaderBytes, file.end() - 8}; }

// Three components in sub-vectors of one and two, with fp16 vectors and a transform on each side
// of them. List 1 holds ids 7 and 9, whose codes stand for their vectors exactly.
struct Handmade {
  int64_t version = 1;
  int32_t dimension = 3;
  int32_t kind = GPUANN_KIND_IVF_PQ;
  int32_t id_storage = GPUANN_IDS_DEVICE_64;
  int32_t metric = GPUANN_METRIC_L2;
  int32_t vector_type = GPUANN_TYPE_F16;
  int32_t transforms = 1;
  int32_t transform_inputs = 3;
  Floats matrix = {0, 1, 0, 1, 0, 0, 0, 0, 1};  // swaps two components
  Floats bias = {0, 0, 100};
  int32_t subquantizers = 2;
  int32_t bits = 5;
  int32_t lists = 2;
  int32_t probes = 2;  // the default for so many lists
  uint8_t by_residual = 1;
  Floats centroids = {0, 0, 0, 10, 20, 300};
  float codeword_padding = 0;
  Ids list_sizes = {0, 2};
  int64_t last_id = 9;
  uint8_t spare_code_bits = 0;
  float scale = 0x1p-7F;
  uint16_t last_half = 0x7900;  // 40,960
  uint16_t half_padding = 0;
  Fields second_copy;    // of each row
  Fields attributes;     // likewise
  Fields after_options;  // inside its section
  Fields before_model;
  Fields after_model;  // inside its section
  Fields before_rows;
  Fields after_rows;

  Fields options() const {
    Fields fields;
    fields.i32(dimension).i32(kind).i32(metric).i32(lists).i32(subquantizers).i32(bits);
    fields.i32(GPUANN_ON).i32(vector_type).i32(probes).i32(50);
    fields.i32(GPUANN_TYPE_F32).i32(GPUANN_OFF);
    fields.i32(id_storage).i32(GPUANN_VECTORS_HOST).i32(GPUANN_DISTRIBUTION_REPLICAS);
    return fields.i32(GPUANN_ON).i64(1000).i64(42).then(after_options);
  }

  Fields model() const {
    Fields fields;
    fields.i32(transforms).i32(transform_inputs).i32(3).u8(1).u8(1).array(matrix).array(bias);
    fields.u8(1);  // a quantizer follows, behind a transform that negates the last component
    fields.i32(1).i32(3).i32(3).u8(1).u8(1).array(Floats{1, 0, 0, 0, 1, 0, 0, 0, -1});
    fields.array(Floats{0, 0, 620});
    fields.u8(0).u8(by_residual).array(centroids);
    for (int32_t j = 0; j < 32; ++j) fields.f32(static_cast<float>(j)).f32(codeword_padding);
    for (int32_t j = 0; j < 32; ++j) fields.f32(static_cast<float>(j)).f32(0);
    return fields.then(after_model);
  }

  Fields rows() const {
    Fields fields;
    fields.array(list_sizes);
    fields.i64(7).u8(2 | 4 << 5).u8(0);  // sub-codes 2 and 4, and the vector (12, 24, 320)
    fields.then(second_copy).f32(0x1p-7F).array(std::vector<uint16_t>{0x6600, 0x6A00, 0x7900, 0});
    fields.then(attributes);
    fields.i64(last_id).u8(6 | 4 << 5).u8(1 | spare_code_bits);  // 6 and 12, and (16, 32, 320)
    return fields.then(second_copy)
        .f32(scale)
        .array(std::vector<uint16_t>{0x6800, 0x6C00, last_half, half_padding})
        .then(attributes);
  }

  Bytes bytes() const {
    Fields body = section("OPTS", options());
    body.then(before_model).then(section("MODL", model()));
    body.then(before_rows).then(section("ROWS", rows())).then(after_rows);

    return sealed(body.bytes, version);
  }
};

EVERY_DEVICE_CASE("a handmade native file is read and is written back as it was") {
  const Index index = Index::load(Context(device), Handmade().bytes());
  const Matrix query{1, 3, {24, 12, 220}};
  for (const int32_t rerank : {0, GPUANN_OFF}) {
    const Hits hits = index.search(query, 3, {.rerank = rerank});
    CHECK(hits.ids_of(0) == Ids{7, 9});
    CHECK(hits.distances_of(0) == Floats{0, 80});
  }
  CHECK(index.options().rerank == 50);
  CHECK(index.options().seed == 42);
  CHECK(index.save() == Handmade().bytes());
}

Handmade with_attributes(uint8_t nulls, const Ids& values) {
  Handmade file;
  file.after_options.i32(0).i32(0).i32(static_cast<int32_t>(values.size()));
  file.attributes.u8(nulls).array(values);
  return file;
}

EVERY_DEVICE_CASE("a handmade native file with attributes is read and written back") {
  const Context context(device);
  const Bytes file = with_attributes(0b01, {0, -5}).bytes();
  const Index index = Index::load(context, file);
  CHECK((read_tuples(index, {7, 9}) == Tuples(2, {std::nullopt, -5})));
  CHECK(index.save() == file);

  const auto load = [&](const Handmade& damaged) { Index::load(context, damaged.bytes()); };
  CHECK(FAILS(GPUANN_CORRUPT_DATA, load(with_attributes(0b01, {1, 0})), "id 7", "has a value"));
  CHECK(FAILS(GPUANN_CORRUPT_DATA, load(with_attributes(0b100, {1, 0})), "id 7", "attribute 2"));
  CHECK(FAILS(GPUANN_UNAVAILABLE, load(with_attributes(0, Ids(9))), "attributes is 9"));
}

// Both rows are in list 0 too, where their codes stand for (1, 2, 620).
EVERY_DEVICE_CASE("a handmade native file with two lists a row is read and written back") {
  Handmade file;
  file.after_options.i32(0).i32(GPUANN_ON);
  file.second_copy.i32(0).u8(1 | 2 << 5).u8(0);
  const Index index = Index::load(Context(device), file.bytes());
  const Hits hits = index.search({1, 3, {2, 1, 520}}, 3, {.probes = 1, .rerank = GPUANN_OFF});
  CHECK(hits.ids_of(0) == Ids{7, 9});
  CHECK(hits.distances_of(0) == Floats{0, 0});
  CHECK(index.save() == file.bytes());

  file.second_copy = Fields().i32(1).u8(0).u8(0);
  CHECK(FAILS(GPUANN_CORRUPT_DATA, Index::load(Context(device), file.bytes()), "its second"));
}

// Two components, of which the projection keeps the second in 4 bits, and vectors of bytes. Id 7 is
// (1, 5), in the one list, whose centroid is (1, 2).
struct HandmadeScalar {
  int32_t components = 1;
  int32_t bits = 4;
  Floats projection = {0, 1};
  uint8_t probes_by_product = 0;
  uint8_t by_residual = 1;
  float most_dropped = 100;
  uint32_t fields = 1;  // which stands for 24
  float scale = 0.125F;
  float vector_scale = 0.25F;
  uint8_t vector_padding = 0;

  Bytes bytes() const {
    Fields options;
    options.i32(2).i32(GPUANN_KIND_IVF_SCALAR).i32(GPUANN_METRIC_L2).i32(1).i32(0).i32(bits);
    options.i32(GPUANN_ON).i32(GPUANN_TYPE_I8).i32(1).i32(0).i32(GPUANN_TYPE_F16).i32(GPUANN_ON);
    options.i32(GPUANN_IDS_DEVICE_64).i32(GPUANN_VECTORS_DEVICE).i32(GPUANN_DISTRIBUTION_REPLICAS);
    options.i32(0).i64(1000).i64(42).i32(components);
    Fields model;
    model.i32(0).u8(1).i32(0).u8(probes_by_product).u8(by_residual);
    model.array(Floats{1, 2}).array(projection).array(Floats{most_dropped});
    Fields rows;
    rows.i64(1).i64(7).array(std::vector<uint32_t>{fields, 0, 0, 0}).f32(scale).f32(9);
    rows.f32(vector_scale).u8(4).u8(20).u8(0).u8(vector_padding);
    return sealed(
        section("OPTS", options).then(section("MODL", model)).then(section("ROWS", rows)).bytes);
  }
};

EVERY_DEVICE_CASE("a handmade native file of scalar codes is read and written back") {
  const Index index = Index::load(Context(device), HandmadeScalar().bytes());
  for (const int32_t rerank : {1, GPUANN_OFF}) {
    const Hits hits = index.search({1, 2, {1, 9}}, 1, {.probes = 1, .rerank = rerank});
    CHECK(hits.ids == Ids{7});
    CHECK(hits.distances[0] == doctest::Approx(16).epsilon(0.02));
  }
  CHECK(index.save() == HandmadeScalar().bytes());
}

TEST_CASE("a damaged native file of scalar codes is refused") {
  check_refusals<HandmadeScalar>({
      {[](auto& f) { f.components = 0; }, "components is 0"},
      {[](auto& f) { f.components = 3; }, "components is 3"},
      {[](auto& f) { f.bits = 0; }, "bits is 0"},
      {[](auto& f) { f.projection[0] = kNaN; }, "the projection"},
      {[](auto& f) { f.projection[1] = 1e30F; }, "the projection"},
      {[](auto& f) { f.probes_by_product = 1; }, "by their metric"},
      {[](auto& f) { f.by_residual = 0; }, "of residuals"},
      {[](auto& f) { f.most_dropped = -1; }, "what a code drops"},
      {[](auto& f) { f.fields = 0x101; }, "id 7 has a spare bit"},
      {[](auto& f) { f.scale = kInfinity; }, "bad scale"},
      {[](auto& f) { f.vector_scale = kNaN; }, "bad scale"},
      {[](auto& f) { f.vector_padding = 1; }, "bad padding"},
  });
}

Fields recall_section(double recall) {
  return section("rcll", Fields().array(std::vector{recall}));
}
Fields spreads_section(const Floats& spreads) { return section("sprd", Fields().array(spreads)); }

TEST_CASE("a file has a section for the recall only where its probes do not imply it") {
  struct Meaning {
    int32_t probes;
    Fields section;
    double recall;
  };
  for (const Meaning& meaning : {Meaning{2, {}, 0.95},
                                 {1, {}, 0},
                                 {2, recall_section(0), 0},
                                 {2, recall_section(0.99), 0.99},
                                 {2, recall_section(1), 1}}) {
    Handmade file;
    file.probes = meaning.probes;
    file.before_model = meaning.section;
    const Index index = Index::load(Context("cpu"), file.bytes());
    CHECK(index.options().probes == meaning.probes);
    CHECK(index.options().recall == meaning.recall);
    CHECK(index.save() == file.bytes());
  }
}

TEST_CASE("the spreads of the lists are read and written back") {
  Handmade file;
  file.metric = GPUANN_METRIC_INNER_PRODUCT;
  file.before_rows = spreads_section({0, 7});
  CHECK(Index::load(Context("cpu"), file.bytes()).save() == file.bytes());
}

TEST_CASE("damaged sections of the recall and the spreads are refused") {
  check_refusals<Handmade>({
      {[](auto& f) { f.before_model = recall_section(kNaN); }, "newer gpuann: recall is",
       GPUANN_UNAVAILABLE},
      {[](auto& f) { f.before_model = recall_section(-1); }, "newer gpuann: recall is",
       GPUANN_UNAVAILABLE},
      {[](auto& f) { f.before_model = recall_section(1.5); }, "newer gpuann: recall is",
       GPUANN_UNAVAILABLE},
      {[](auto& f) { f.before_model = section("rcll", Fields().f32(1)); }, "'rcll'"},
      {[](auto& f) { f.before_model = section("rcll", Fields().i64(0).u8(0)); }, "'rcll'"},
      {[](auto& f) { f.before_model = recall_section(1).then(recall_section(1)); }, "'MODL'"},
      {[](auto& f) { f.after_rows = recall_section(1); }, "repeated"},
      {[](auto& f) {
         f.before_rows = spreads_section({1, kNaN});
       },
       "spread"},
      {[](auto& f) {
         f.before_rows = spreads_section({1, kInfinity});
       },
       "spread"},
      {[](auto& f) {
         f.before_rows = spreads_section({1, -1});
       },
       "spread"},
      {[](auto& f) { f.before_rows = spreads_section({1}); }, "'sprd'"},
      {[](auto& f) {
         f.before_rows = spreads_section({1, 1, 1});
       },
       "'sprd'"},
      {[](auto& f) {
         f.before_model = spreads_section({1, 1});
       },
       "'MODL'"},
  });
}

TEST_CASE("optional sections of a later release are passed over") {
  const Context context("cpu");
  Handmade file;
  file.before_model = section("note", Fields().i32(1));
  const size_t body_bytes = file.bytes().size() - kHeaderBytes - 8;
  // The body ends on either side of the end of a block, and exactly there.
  for (const size_t total : {2 * kBlockBytes - 1, 2 * kBlockBytes, 2 * kBlockBytes + 1}) {
    file.after_rows = section("more", Fields{Bytes(total - body_bytes - 12)});
    CHECK(Index::load(context, file.bytes()).save() == Handmade().bytes());
  }
}

TEST_CASE("options of a later release are passed over if they are zero") {
  Handmade file;
  file.after_options.i32(0).i64(0);
  CHECK(Index::load(Context("cpu"), file.bytes()).save() == Handmade().bytes());
}

TEST_CASE("a native file that needs a newer library says so") {
  check_refusals<Handmade>({
      {[](auto& f) { f.version = 2; }, "version 2, and needs a newer", GPUANN_UNAVAILABLE},
      {[](auto& f) { f.after_options.i64(0).i32(0).i32(1); }, "newer gpuann: it sets an option",
       GPUANN_UNAVAILABLE},
      {[](auto& f) { f.kind = 9; }, "newer gpuann: kind is 9", GPUANN_UNAVAILABLE},
      {[](auto& f) { f.metric = 257; }, "newer gpuann: metric is 257", GPUANN_UNAVAILABLE},
      {[](auto& f) { f.vector_type = GPUANN_TYPE_BF16; }, "newer gpuann: vector_type is 3",
       GPUANN_UNAVAILABLE},
      {[](auto& f) { f.id_storage = 9; }, "newer gpuann: id_storage is 9", GPUANN_UNAVAILABLE},
      {[](auto& f) { f.bits = 31; }, "newer gpuann: bits is 31", GPUANN_UNAVAILABLE},
      {[](auto& f) { f.dimension = 1 << 20; }, "newer gpuann: dimension is", GPUANN_UNAVAILABLE},
      {[](auto& f) { f.before_model = section("GRPH", {}); }, "'GRPH'", GPUANN_UNAVAILABLE},
      {[](auto& f) { f.after_rows = section("GRPH", {}); }, "'GRPH'", GPUANN_UNAVAILABLE},
  });
}

TEST_CASE("valid checksums do not make a native file trusted") {
  check_refusals<Handmade>({
      {[](auto& f) { f.version = 0; }, "header"},
      {[](auto& f) { f.before_model.tag("note").i64(kHugeCount); }, "a section would take"},
      {[](auto& f) { f.before_model = section("ROWS", {}); }, "'MODL' is missing"},
      {[](auto& f) { f.after_model.u8(0); }, "'MODL' has the wrong length"},
      {[](auto& f) { f.after_rows = section("ROWS", f.rows()); }, "repeated"},
      {[](auto& f) { f.after_rows.u8(0); }, "cut short"},
      {[](auto& f) { f.dimension = 0; }, "the dimension is 0"},
      {[](auto& f) { f.dimension = 4; }, "takes 3 components, and is given 4"},
      {[](auto& f) { f.id_storage = GPUANN_IDS_DEVICE_32, f.last_id = 1L << 32; }, "id 4294967296"},
      {[](auto& f) { f.transforms = INT32_MAX; }, "the number of transforms"},
      {[](auto& f) { f.transform_inputs = 16384; }, "a matrix would take"},
      {[](auto& f) { f.matrix[4] = kNaN; }, "NaN or an infinity in a transform"},
      {[](auto& f) { f.bias[0] = kInfinity; }, "NaN or an infinity in a transform"},
      {[](auto& f) { f.subquantizers = 0; }, "do not suit its kind"},
      {[](auto& f) { f.bits = 0; }, "do not suit its kind"},
      {[](auto& f) { f.kind = GPUANN_KIND_FLAT; }, "do not suit its kind"},
      {[](auto& f) { f.kind = GPUANN_KIND_FLAT, f.subquantizers = f.bits = 0; }, "is flat"},
      {[](auto& f) { f.subquantizers = 4; }, "sub-quantizers is 4"},
      {[](auto& f) { f.lists = 0; }, "lists is 0"},
      {[](auto& f) { f.lists = 1 << 22; }, "the centroids would take"},
      {[](auto& f) { f.by_residual = 2; }, "is 2, not 0 or 1"},
      {[](auto& f) { f.centroids[5] = kNaN; }, "in the centroids"},
      {[](auto& f) { f.centroids[0] = 1e30F; }, "overflows float, in the centroids"},
      {[](auto& f) { f.codeword_padding = kNaN; }, "in the codebook"},
      {[](auto& f) { f.codeword_padding = 1; }, "does not end in a zero"},
      {[](auto& f) { f.list_sizes[0] = kHugeCount; }, "claims 1099511627776 rows"},
      {[](auto& f) {
         f.list_sizes = {-1, 3};
       },
       "a list claims"},
      {[](auto& f) { f.list_sizes[1] = 1; }, "belong to no list"},
      {[](auto& f) { f.last_id = -4; }, "id -4"},
      {[](auto& f) { f.last_id = 7; }, "id 7"},
      {[](auto& f) { f.spare_code_bits = 4; }, "id 9 has a spare bit"},
      {[](auto& f) { f.scale = 3; }, "id 9 has a bad scale"},
      {[](auto& f) { f.scale = -1; }, "id 9 has a bad scale"},
      {[](auto& f) { f.scale = 0x1p60F; }, "overflows"},
      {[](auto& f) { f.last_half = 0x7C00; }, "id 9 holds a NaN or an infinity"},
      {[](auto& f) { f.half_padding = 1; }, "bad padding"},
  });
}

TEST_CASE("under cosine a native file must hold vectors of unit length") {
  const Context context("cpu");
  Bytes body = body_of(Index::build(context, {1, 2, {3, 4}}, {.kind = GPUANN_KIND_FLAT}).save());
  constexpr size_t kMetricOffset = 20;
  body[kMetricOffset] = GPUANN_METRIC_INNER_PRODUCT;
  CHECK(Index::load(context, sealed(body)).options().metric == GPUANN_METRIC_INNER_PRODUCT);
  body[kMetricOffset] = GPUANN_METRIC_COSINE;
  CHECK(FAILS(GPUANN_CORRUPT_DATA, Index::load(context, sealed(body)), "not normalised"));
}

TEST_CASE("a native file is corrupt if it is cut or lengthened or has any byte changed") {
  const Context context("cpu");
  const Bytes saved = small_index(context, 10).save();
  const auto is_corrupt = [&](const Bytes& bytes) {
    return FAILS(GPUANN_CORRUPT_DATA, Index::load(context, bytes));
  };
  for (size_t at = 0; at < saved.size(); ++at) {
    INFO("at byte ", at);
    REQUIRE(is_corrupt(Bytes(saved.begin(), saved.begin() + static_cast<ptrdiff_t>(at))));
    // The first byte decides the format, so it takes every other value.
    for (int32_t flipped = 1; flipped < 256; flipped = at == 0 ? flipped + 1 : 2 * flipped) {
      Bytes changed = saved;
      changed[at] ^= flipped;
      REQUIRE(is_corrupt(changed));
    }
  }
  CHECK(is_corrupt(Fields{saved}.u8(0).bytes));
  CHECK(is_corrupt(Fields{saved}.array(saved).bytes));
}

DEVICE_CASE("every block of a native file is checked and must be in its place") {
  const Context context(device);
  const Bytes saved = small_index(context, 30000).save();
  constexpr ptrdiff_t kStride = kBlockBytes + 8;
  REQUIRE(saved.size() > kHeaderBytes + 2 * kStride);
  for (size_t at = kHeaderBytes + 1000; at < saved.size(); at += kStride) {
    Bytes changed = saved;
    changed[at] ^= 1U;
    CHECK(FAILS(GPUANN_CORRUPT_DATA, Index::load(context, changed), "checksum"));
  }
  Bytes swapped = saved;
  const auto first = swapped.begin() + kHeaderBytes;
  std::swap_ranges(first, first + kStride, first + kStride);
  CHECK(FAILS(GPUANN_CORRUPT_DATA, Index::load(context, swapped), "checksum"));
}

TEST_CASE("other files are not taken for indexes") {
  const Context context("cpu");
  for (const char* start : {"", "Ix", "Index of /data", "\x93NUMPY\x01", "\x89PNG\r\n"}) {
    const Bytes bytes = Fields().tag(start).bytes;
    CHECK(FAILS(GPUANN_CORRUPT_DATA, Index::load(context, bytes), "not an index"));
  }
}

}  // namespace
}  // namespace gpuann::test
