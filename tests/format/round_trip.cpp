// What is saved comes back, through memory and through callbacks.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "tests/format/support.hpp"
#include "tests/support/describe.hpp"
#include "tests/support/process.hpp"

namespace gpuann::test {
namespace {

constexpr gpuann_index_options kUnusualOptions = {
    .kind = GPUANN_KIND_IVF_PQ,
    .metric = GPUANN_METRIC_INNER_PRODUCT,
    .lists = 9,
    .subquantizers = 7,
    .bits = 5,
    .refine = GPUANN_ON,
    .vector_type = GPUANN_TYPE_F16,
    .probes = 3,
    .scoring_type = GPUANN_TYPE_F32,
    .precomputed_terms = GPUANN_OFF,
    .id_storage = GPUANN_IDS_DEVICE_32,
    .vector_storage = GPUANN_VECTORS_HOST,
    .distribution = GPUANN_DISTRIBUTION_SHARDS,
    .expected_rows = 12345,
    .seed = 0xFEDCBA9876543210,
    .second_list = GPUANN_ON,
};

bool same_options(const gpuann_index_options& a, const gpuann_index_options& b) {
  using Words = std::array<uint64_t, sizeof a / sizeof(uint64_t)>;
  return std::bit_cast<Words>(a) == std::bit_cast<Words>(b);
}

// Hands out `bytes`, and fails if it is asked for more than `available`.
struct Feed {
  const Bytes& bytes;
  size_t available = bytes.size();
  size_t used = 0;
  size_t largest = 0;

  Index load(const Context& context) {
    const auto read = [](void* user, void* data, uint64_t size) {
      Feed& feed = *static_cast<Feed*>(user);
      if (size > feed.available - feed.used) return 7;
      std::memcpy(data, &feed.bytes[feed.used], size);
      feed.used += size;
      feed.largest = std::max<size_t>(feed.largest, size);
      return 0;
    };
    gpuann_index* index = nullptr;
    checked(gpuann_index_load, context.get(), read, this, bytes.size(), nullptr, &index, nullptr);
    return Index(index);
  }
};

EVERY_DEVICE_CASE("a loaded index has the options and answers and bytes of the saved one") {
  const Context context(device);
  const Matrix vectors = clustered(500, 19, 1);
  const Matrix queries = clustered(30, 19, 2);
  const std::vector<gpuann_index_options> shapes = {
      {},
      {.kind = GPUANN_KIND_FLAT},
      {.kind = GPUANN_KIND_FLAT, .vector_type = GPUANN_TYPE_F16},
      {.subquantizers = 19, .bits = 4},
      {.subquantizers = 1, .bits = 6, .refine = GPUANN_ON},
      {.lists = 200, .subquantizers = 5, .bits = 7},
      {.subquantizers = 5, .bits = 5, .second_list = GPUANN_ON},
      {.bits = 4, .refine = GPUANN_ON, .vector_type = GPUANN_TYPE_I8, .second_list = GPUANN_ON},
      {.kind = GPUANN_KIND_IVF_SCALAR, .bits = 3, .components = 11},
      {.kind = GPUANN_KIND_AUTO},
      {.kind = GPUANN_KIND_AUTO, .second_list = GPUANN_OFF},
  };
  for (gpuann_index_options options : shapes) {
    for (const int32_t metric : kMetrics) {
      options.metric = metric;
      const Index index =
          Index::build(context, vectors, options, shuffled(sequence(500, int64_t{1} << 62U), 3));
      INFO(describe(index));
      const Bytes saved = index.save();
      const Index loaded = Index::load(context, saved);
      CHECK(same_options(loaded.options(), index.options()));
      CHECK(same_bytes(loaded.search(queries, 10), index.search(queries, 10)));
      CHECK(loaded.save() == saved);
    }
  }
}

DEVICE_CASE("an index from a Faiss file that we wrote gives the same ids") {
  const Context context(device);
  const Matrix vectors = clustered(500, 19, 1);
  const Matrix queries = clustered(30, 19, 2);
  for (const int32_t metric : kMetrics) {
    for (const int32_t refine : {GPUANN_OFF, GPUANN_ON}) {
      const Index index = Index::build(context, vectors,
                                       {.metric = metric,
                                        .subquantizers = 7,
                                        .bits = 6,
                                        .refine = refine,
                                        .scoring_type = GPUANN_TYPE_F32},
                                       shuffled(sequence(500, 9, 3), 3));
      INFO(describe(index));
      const Bytes saved = index.save(GPUANN_FORMAT_FAISS);
      const Index loaded = Index::load(context, saved, {.scoring_type = GPUANN_TYPE_F32});
      CHECK(loaded.search(queries, 5, at_fixed_probes(loaded)).ids ==
            index.search(queries, 5, at_fixed_probes(index)).ids);
      CHECK(loaded.save(GPUANN_FORMAT_FAISS) == saved);
    }
  }
}

DEVICE_CASE("padding for Faiss may pass the largest dimension") {
  const Context context(device);
  const int32_t dimension = limits().max_dimension;
  const Matrix vectors = normal(16, dimension, 1);
  const Index index =
      Index::build(context, vectors, {.lists = 1, .subquantizers = 7, .bits = 4, .probes = 1});
  const Index loaded = Index::load(context, index.save(GPUANN_FORMAT_FAISS));
  CHECK(same_bytes(loaded.search(vectors, 3), index.search(vectors, 3)));
}

TEST_CASE("an untrained index keeps what it leaves to training") {
  const Context context("cpu");
  for (const int32_t kind : {GPUANN_KIND_IVF_SCALAR, GPUANN_KIND_AUTO}) {
    for (const int32_t second_list : {0, GPUANN_OFF, GPUANN_ON}) {
      Index index(context, 19, {.kind = kind, .refine = GPUANN_ON, .second_list = second_list});
      CHECK(same_options(Index::load(context, index.save()).options(), index.options()));
      index.add(clustered(300, 19, 1));
      Index loaded = Index::load(context, index.save());
      index.retrain();
      loaded.retrain();
      CHECK(loaded.save() == index.save());
    }
  }
}

DEVICE_CASE("untrained and empty indexes are saved too") {
  const Context context(device);
  const Matrix vectors = clustered(300, 19, 1);
  Index index(context, 19, kUnusualOptions);
  Index loaded = Index::load(context, index.save());
  CHECK(loaded.info().trained == 0);
  CHECK(same_options(loaded.options(), index.options()));

  const gpuann_index_options from_faiss =
      Index::load(context, index.save(GPUANN_FORMAT_FAISS)).options();
  CHECK(from_faiss.lists == kUnusualOptions.lists);
  CHECK(from_faiss.subquantizers == kUnusualOptions.subquantizers);
  CHECK(from_faiss.refine == GPUANN_ON);
  CHECK(REFUSED(Index(context, 19).save(GPUANN_FORMAT_FAISS), "lists", "train"));

  index.train(vectors);
  loaded = Index::load(context, index.save());
  index.add(vectors);
  loaded.add(vectors);
  CHECK(same_bytes(loaded.search(vectors, 3), index.search(vectors, 3)));
}

DEVICE_CASE("the bytes do not depend on the device that holds the index") {
  const Context context(device);
  const Index index = small_index(context, 300);
  for (const int32_t format : kFormats) {
    CHECK(index.copy_to(Context("cpu:reference")).save(format) == index.save(format));
    CHECK(index.copy_to(Context(text(device, ",", device))).save(format) == index.save(format));
  }
}

DEVICE_CASE("a saved index is loaded into shards and saved from them") {
  const Index index = with_fixed_probes(small_index(Context(device), 300));
  const Matrix queries = clustered(30, 5, 4);
  const Index sharded = Index::load(Context(text(device, ",", device)), index.save(),
                                    {.distribution = GPUANN_DISTRIBUTION_SHARDS});
  const Index loaded = Index::load(Context(device), sharded.save());
  CHECK(loaded.info().rows == 300);
  CHECK(Reference(index, queries, 10).accepts(loaded.search(queries, 10)));
}

DEVICE_CASE("loading may change how an index is held and nothing else") {
  const Context context(device);
  const Index index =
      Index::build(context, normal(40, 4, 1), {.bits = 4}, sequence(40, 1, 1 << 27));
  for (const int32_t format : kFormats) {
    const Bytes saved = index.save(format);
    CHECK(Index::load(context, saved, {.bits = 4, .probes = 2}).options().probes == 2);
    CHECK(REFUSED(Index::load(context, saved, {.bits = 5}), "bits"));
    CHECK(REFUSED(Index::load(context, saved, {.id_storage = GPUANN_IDS_DEVICE_32}), "id"));
  }
}

TEST_CASE("a flat index loads under the options that it was made with") {
  const Context context("cpu");
  const gpuann_index_options options{
      .kind = GPUANN_KIND_FLAT, .lists = 7, .subquantizers = 2, .bits = 5, .refine = GPUANN_ON};
  const Bytes saved = Index::build(context, normal(9, 4, 1), options).save();
  CHECK(Index::load(context, saved, options).save() == saved);
  CHECK(REFUSED(Index::load(context, saved, {.kind = GPUANN_KIND_IVF_PQ}), "kind"));
}

TEST_CASE("a Faiss file counts against the host budget while it loads") {
  const Index index =
      Index::build(Context("cpu"), normal(4096, 128, 1), {.kind = GPUANN_KIND_FLAT});
  const Context small("cpu", {.host_budget_bytes = 4 * kMiB});  // the vectors take half of it
  CHECK(FAILS(GPUANN_OUT_OF_MEMORY, Index::load(small, index.save(GPUANN_FORMAT_FAISS)), "budget"));
  CHECK(small.info().host_bytes == 0);
  CHECK(Index::load(small, index.save()).info().rows == 4096);
}

DEVICE_CASE("a large index streams in small pieces") {
  const Context context(device);
  const Matrix vectors = normal(20000, 128, 1);  // more than one piece of rows
  Index index(context, 128, {.lists = 5, .subquantizers = 3, .bits = 4, .refine = GPUANN_ON});
  index.train(vectors.slice(0, 100));
  index.add(vectors, shuffled(sequence(20000), 2));
  for (const int32_t format : kFormats) {
    const Bytes saved = index.save(format);
    Feed feed{saved};
    CHECK(feed.load(context).save(format) == saved);
    CHECK(feed.used == saved.size());
    CHECK(feed.largest <= kMiB);
  }
}

DEVICE_CASE("saving to memory gives the size that is needed") {
  const Index index = small_index(Context(device));
  for (const int32_t format : kFormats) {
    uint64_t size = 0;
    const auto save = [&](void* buffer, uint64_t capacity) {
      size = 0;
      checked(gpuann_index_save_memory, index.get(), format, buffer, capacity, &size, nullptr);
    };
    const Bytes expected = index.save(format);
    save(nullptr, 0);
    CHECK(size == expected.size());

    const Buffer buffer(Memory::host, expected.size(), 1);
    CHECK(FAILS(GPUANN_BUFFER_TOO_SMALL, save(buffer.data(), expected.size() - 1), "capacity",
                text(expected.size())));
    CHECK(size == expected.size());
    save(buffer.data(), expected.size());
    CHECK(buffer.read<uint8_t>() == expected);
  }
}

TEST_CASE("a failing callback is an I/O error") {
  const Context context("cpu");
  const Index index = small_index(context);
  const gpuann_write_fn refuse = [](void*, const void*, uint64_t) { return 7; };
  for (const int32_t format : kFormats) {
    CHECK(FAILS(GPUANN_IO_ERROR,
                checked(gpuann_index_save, index.get(), format, refuse, nullptr, nullptr),
                "write callback", "7"));
    const Bytes saved = index.save(format);
    for (const size_t available : {size_t{0}, size_t{10}, saved.size() - 1}) {
      Feed feed{saved, available};
      CHECK(FAILS(GPUANN_IO_ERROR, feed.load(context), "read callback", "7"));
    }
  }
}

DEVICE_CASE("saving and loading report progress and stop at any report") {
  const Context context(device);
  const Index index = small_index(context, 30000);
  int64_t reports = 0;
  int64_t stop_at = 0;
  bool finished = false;
  Progress progress = [&](int64_t done, int64_t total) {
    finished = done == total;
    return ++reports == stop_at;
  };
  const auto check = [&](const std::function<void()>& action) {
    reports = stop_at = 0;
    action();
    CHECK(finished);
    CHECK(reports >= 3);
    for (stop_at = reports; stop_at > 0; --stop_at) {
      reports = 0;
      CHECK(FAILS(GPUANN_CANCELLED, action()));
    }
  };
  for (const int32_t format : kFormats) {
    const Bytes saved = index.save(format);
    check([&] { index.save(format, reporting_to(progress)); });
    check([&] { Index::load(context, saved, {}, reporting_to(progress)); });
  }
}

TEST_SUITE("fork") {
  DEVICE_CASE("an index with unusual options is loaded by a new process on each back end") {
    const Matrix queries = clustered(200, 19, 2);
    if (!in_own_process()) {
      const Folder folder;
      const Index index = Index::build(Context(device), clustered(900, 19, 1), kUnusualOptions);
      save_file(index, folder / "index");
      write_file(folder / "ids", Fields().array(index.search(queries, 3).ids).bytes);
      CHECK(passes_in_own_process({"GPUANN_TEST_FOLDER=" + folder / ""}));
      return;
    }
    const std::string folder = std::getenv("GPUANN_TEST_FOLDER");
    for (const std::string& other : {device, std::string("cpu"), std::string("cpu:reference")}) {
      const Index loaded = load_file(Context(other), folder + "index");
      CHECK(same_options(loaded.options(), sized(kUnusualOptions)));
      CHECK(Fields().array(loaded.search(queries, 3).ids).bytes == read_file(folder + "ids"));
    }
  }
}

}  // namespace
}  // namespace gpuann::test
