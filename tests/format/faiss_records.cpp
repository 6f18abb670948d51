// Faiss records made by hand: those that Faiss no longer writes, and those that it never would.
// tests/faiss/ has the cases with real Faiss.
#include <algorithm>

#include "tests/format/support.hpp"

namespace gpuann::test {
namespace {

Fields record(std::string_view tag, int32_t dimension, int64_t rows, int32_t metric = 1) {
  return Fields().tag(tag).i32(dimension).i64(rows).i64(1 << 20).i64(1 << 20).u8(1).i32(metric);
}

Fields flat(int32_t dimension, const Floats& values) {
  return record("IxF2", dimension, std::ssize(values) / dimension).counted(values);
}

Fields trailer(int32_t inputs, int32_t outputs) { return Fields().i32(inputs).i32(outputs).u8(1); }

Fields remap(int32_t inputs, const std::vector<int32_t>& sources) {
  const auto outputs = static_cast<int32_t>(sources.size());
  return Fields().tag("RmDT").counted(sources).then(trailer(inputs, outputs));
}

// The centroids are (0, 0) and (10, 10), and codeword j of both sub-quantizers is j - 8. List 1
// holds id 7 at (11, 8) and id 9 at (9, 12).
struct Handmade {
  bool legacy = false;
  int32_t metric = 1;
  int64_t rows = 2;
  int64_t lists = 2;
  Fields quantizer = flat(2, {0, 0, 10, 10});
  Fields direct_map = Fields().u8(0).i64(0);
  int64_t code_bytes = 1;
  int64_t subquantizers = 2;
  int64_t bits = 4;
  float first_codeword = -8;
  std::string lists_tag = "ilar";
  Fields sizes = Fields().tag("sprs").counted(Ids{1, 2});
  Bytes codes = {0x69, 0xA7};
  Ids ids = {7, 9};
  Fields before;  // the parts of the records that wrap it
  Fields after;

  Bytes bytes() const {
    Fields file = before;
    file.then(record(legacy ? "IvPQ" : "IwPQ", 2, rows, metric)).i64(lists).i64(1).then(quantizer);
    if (legacy) file.counted(Ids{}).counted(ids);
    file.then(direct_map).u8(1).i64(code_bytes).i64(2).i64(subquantizers).i64(bits);
    file.i64(32).f32(first_codeword);
    for (int32_t j = 1; j < 32; ++j) file.f32(static_cast<float>(j % 16 - 8));
    if (legacy) {
      file.counted(Bytes{}).counted(codes);
    } else {
      file.tag(lists_tag).i64(lists).i64(1).then(sizes).array(codes).array(ids);
    }
    return file.then(after).bytes;
  }

  void transform(int32_t dimension, const Fields& step) {
    before = record("IxPT", dimension, rows).i32(1).then(step).then(before);
  }

  void map_ids(const Ids& map) {
    before = record("IxMp", 2, rows).then(before);
    after.counted(map);
  }

  void refine(const Fields& index) {
    before = record("IxRF", 2, rows).then(before);
    after.then(index).f32(1);
  }
};

Hits nearest(const std::string& device, const Handmade& file, const Floats& query) {
  const Index index = Index::load(Context(device), file.bytes(), {.scoring_type = GPUANN_TYPE_F32});
  return index.search({1, static_cast<int32_t>(query.size()), query}, 3);
}

void check_example(const Hits& hits) {
  CHECK(hits.ids_of(0) == Ids{7, 9});
  CHECK(hits.distances_of(0) == Floats{0, 20});
}

EVERY_DEVICE_CASE("current and legacy IVF-PQ records are the same index") {
  const Handmade legacy{.legacy = true};
  const Handmade full{.sizes = Fields().tag("full").counted(Ids{0, 2})};
  for (const Handmade& file : {Handmade(), legacy, full}) {
    check_example(nearest(device, file, {11, 8}));
    CHECK(Index::load(Context(device), file.bytes()).save(GPUANN_FORMAT_FAISS) ==
          Handmade().bytes());
  }
}

EVERY_DEVICE_CASE("PCA is read under each of its tags") {
  for (const Fields& start : {Fields().tag("PCAm").f32(0).u8(0),  //
                              Fields().tag("PcAm").f32(0).u8(0).i32(0),
                              Fields().tag("Pcam").f32(0).f32(0).u8(0).i32(0)}) {
    Fields pca = start;
    pca.counted(Floats(3)).counted(Floats(3)).counted(Floats(9));
    pca.u8(1).counted(Floats{0, 0, 1, 2, 0, 0}).counted(Floats{1, -2}).then(trailer(3, 2));
    Handmade file;
    file.transform(3, pca);
    check_example(nearest(device, file, {5, 99, 10}));
  }
}

EVERY_DEVICE_CASE("a remapping picks components and pads with zeros") {
  Handmade file;
  file.transform(3, remap(3, {2, 0}));
  check_example(nearest(device, file, {8, 99, 11}));

  file = {};
  file.transform(1, remap(1, {0, -1}));
  CHECK(nearest(device, file, {11}).distances_of(0) == Floats{64, 148});
}

EVERY_DEVICE_CASE("a row that Faiss put in no list is left out") {
  Handmade file{.rows = 3, .ids = {2, 0}};
  file.refine(flat(2, {9, 12, kNaN, 0, 11, 8}));
  file.map_ids({9, 8, 7});
  check_example(nearest(device, file, {11, 8}));
}

TEST_CASE("Faiss records that are not supported are refused by name") {
  constexpr gpuann_status kNo = GPUANN_UNAVAILABLE;
  const auto nest = [](Handmade& f) {
    for (int32_t i = 0; i < 100; ++i) f.before.then(record("IxPT", 2, 2)).i32(0);
  };
  const auto amplify = [](Handmade& f) {
    f.transform(16384, remap(16384, {0, 1}));
    f.transform(16384, remap(16384, std::vector<int32_t>(16384)));
  };
  check_refusals<Handmade>({
      {[](auto& f) { f.before.tag("IvQR"); }, "'IvQR' (IndexIVFPQR)", kNo},
      {[](auto& f) { f.before.tag("IvFl"); }, "'IvFl' (IndexIVFFlat)", kNo},
      {[](auto& f) { f.before.tag("IwZ9"); }, "'IwZ9'", kNo},
      {[](auto& f) { f.metric = 23; }, "metric 23", kNo},
      {[](auto& f) { f.lists = 1 << 23; }, "8388608 lists", kNo},
      {[](auto& f) { f.lists_tag = "ilod"; }, "'ilod' (OnDiskInvertedLists)", kNo},
      {[](auto& f) { f.quantizer = Fields().tag("null"); }, "'null'", kNo},
      {[](auto& f) { f.transform(2, Fields().tag("HRot")); }, "'HRot'", kNo},
      {[](auto& f) { f.transform(2, Fields().tag("VNrm").f32(1)); }, "another norm", kNo},
      {[](auto& f) { f.transform(2, Fields().tag("VNrm").f32(2).i32(2).i32(2).u8(0)); },
       "untrained transform 'VNrm'", kNo},
      {[](auto& f) {
         f.transform(20000, remap(20000, {0, 1}));
       },
       "20000 dimensions", kNo},
      {[](auto& f) {
         f.ids = {0, 1}, f.refine(record("IxFI", 2, 2, 0).counted(Floats(4)));
       },
       "a metric of its own", kNo},
      {[](auto& f) {
         f.ids = {0, 1}, f.refine(flat(2, Floats(4))), f.refine(flat(2, Floats(4)));
       },
       "a base that stores its vectors", kNo},
      {nest, "nested records", kNo},
      {amplify, "bytes of remapping", kNo},
  });
}

DEVICE_CASE("a row that overflows only in a Faiss file's transform is bad") {
  Handmade file;
  file.transform(2, Fields()
                        .tag("LTra")
                        .u8(0)
                        .counted(Floats{1e15F, 0, 0, 1e15F})
                        .counted(Floats{})
                        .then(trailer(2, 2)));
  Index index = Index::load(Context(device), file.bytes());
  Matrix rows = filled(2, 2, 1e-14F);
  rows.row(1)[0] = 1e15F;
  CHECK(REFUSED(index.add(rows), "row 1"));
  CHECK(index.search(rows, 1).counts == Ids{1, 0});
}

TEST_CASE("damaged Faiss records are refused with the cause") {
  const auto sparse = [](const Ids& numbers) { return Fields().tag("sprs").counted(numbers); };
  const auto linear = [](const Floats& matrix, const Floats& bias) {
    return Fields().tag("LTra").u8(1).counted(matrix).counted(bias).then(trailer(2, 2));
  };
  check_refusals<Handmade>({
      {[](auto& f) { f.rows = -1; }, "rows is -1"},
      {[](auto& f) { f.rows = 1; }, "the lists hold 2 rows"},
      {[](auto& f) { f.lists = kHugeCount; }, "lists is 1099511627776"},
      {[](auto& f) { f.lists = 3; }, "2 centroids"},
      {[](auto& f) {
         f.quantizer = flat(1, {0, 10});
       },
       "centroids of dimension 1"},
      {[](auto& f) { f.quantizer = record("IxF2", 2, kHugeCount); }, "the vectors would take"},
      {[](auto& f) {
         f.quantizer = flat(2, {0, 0, kNaN, 0});
       },
       "in the centroids"},
      {[](auto& f) { f.direct_map = Fields().u8(3).i64(0); }, "direct map is 3"},
      {[](auto& f) { f.direct_map = Fields().u8(1).i64(kHugeCount); }, "direct map would take"},
      {[](auto& f) { f.code_bytes = 2; }, "a code is 2, not 1"},
      {[](auto& f) { f.subquantizers = 0; }, "sub-quantizers is 0"},
      {[](auto& f) { f.bits = 64; }, "bits is 64"},
      {[](auto& f) { f.first_codeword = kInfinity; }, "in the codebook"},
      {[](auto& f) { f.lists_tag = "\n\n\n\n"; }, "not a Faiss tag"},
      {[](auto& f) { f.sizes = Fields().tag("full").counted(Ids{2}); }, "sizes of 2 lists"},
      {[](auto& f) { f.sizes = Fields().tag("sprs").i64(kHugeCount); }, "would take"},
      {[&](auto& f) {
         f.sizes = sparse({2, 2});
       },
       "a list's number is 2"},
      {[&](auto& f) {
         f.sizes = sparse({0, 1, 0, 1});
       },
       "a list's number is 0"},
      {[&](auto& f) {
         f.sizes = sparse({1, kHugeCount});
       },
       "a list would take"},
      {[&](auto& f) {
         f.sizes = sparse({0, -1, 1, 3});
       },
       "a list would take"},
      {[](auto& f) { f.legacy = true, f.codes = {0}; }, "a list's codes is 1, not 2"},
      {[](auto& f) {
         f.ids = {7, -1};
       },
       "id -1"},
      {[](auto& f) {
         f.map_ids({1, 2});
       },
       "id 7 should be the number"},
      {[](auto& f) {
         f.ids = {0, 1}, f.map_ids({5});
       },
       "the id map is 1, not 2"},
      {[](auto& f) { f.refine(flat(2, Floats(4))); }, "id 7 should be the number"},
      {[](auto& f) {
         f.ids = {0, 1}, f.refine(flat(2, Floats(2)));
       },
       "wraps one of 1 x 2"},
      {[](auto& f) {
         f.ids = {0, 1}, f.refine(flat(2, {0, 0, 1e30F, 0}));
       },
       "vector of id 1"},
      {[](auto& f) {
         f.transform(2, remap(2, {0, 2}));
       },
       "component is 2"},
      {[](auto& f) { f.transform(2, remap(2, {0})); }, "wraps one of 2 x 2"},
      {[](auto& f) {
         f.transform(3, remap(2, {0, 1}));
       },
       "takes 2 components, and is given 3"},
      {[&](auto& f) { f.transform(2, linear(Floats(3), Floats(2))); }, "a matrix is 3, not 4"},
      {[&](auto& f) { f.transform(2, linear(Floats(4), {})); }, "a bias is 0, not 2"},
      {[](auto& f) { f.after.u8(0); }, "1 bytes follow its end"},
  });
}

// There are no checksums, so a changed file may still be an index. It must then be a sound one.
DEVICE_CASE("a Faiss file that is cut is corrupt and one that is changed does no harm") {
  const Context context(device);
  const Bytes saved = small_index(context, 10).save(GPUANN_FORMAT_FAISS);
  const Matrix queries = clustered(2, 5, 4);
  for (size_t at = 0; at < saved.size(); ++at) {
    INFO("at byte ", at);
    const Bytes cut(saved.begin(), saved.begin() + static_cast<ptrdiff_t>(at));
    REQUIRE(FAILS(GPUANN_CORRUPT_DATA, Index::load(context, cut)));
    for (const uint8_t flipped : {0x01, 0x40, 0xFF}) {
      Bytes changed = saved;
      changed[at] ^= flipped;
      try {
        const Index index = Index::load(context, changed);
        const Hits hits = index.search(queries, 3);
        REQUIRE(index.info().rows == 10);
        REQUIRE(std::ranges::count(hits.ids, -1) == 6 - hits.counts[0] - hits.counts[1]);
      } catch (const Failure& refusal) {
        INFO(refusal.message);
        REQUIRE((refusal.status == GPUANN_CORRUPT_DATA || refusal.status == GPUANN_UNAVAILABLE));
      }
    }
  }
}

}  // namespace
}  // namespace gpuann::test
