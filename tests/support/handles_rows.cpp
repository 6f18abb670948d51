// The calls of handles.hpp that change, read, filter and page through rows.
#include "tests/support/handles.hpp"

namespace gpuann::test {
namespace {

constexpr int64_t kJunkCount = -77;

Bytes bits_of(const Ids& ids) {
  Bytes bits(ids.empty() ? 0 : ids.back() / 8 + 1);
  for (const int64_t id : ids) bits[id / 8] |= 1U << (id % 8);
  // The library must not look past the last bit.
  if (!ids.empty()) bits.back() |= 0xFEU << (ids.back() % 8);
  return bits;
}

}  // namespace

std::vector<Hits> Index::search_range(const Matrix& queries, float radius,
                                      gpuann_search_options options, const Call& call) const {
  const Input input(queries, call.queries);
  const auto how = sized(call.options);
  options = sized(options);
  Ids offsets(queries.rows + 1, kJunkCount);
  const auto search = [&](int64_t capacity, int64_t* ids, float* distances) {
    checked(gpuann_index_search_range, handle_, input.data(), queries.type, queries.rows, radius,
            &options, capacity, ids, distances, offsets.data(), &how);
  };
  search(0, nullptr, nullptr);
  const int64_t total = offsets.back();
  const Buffer id_buffer(call.ids, total, sizeof(int64_t));
  const Buffer distance_buffer(call.distances, total, sizeof(float));
  search(total, id_buffer.data<int64_t>(), distance_buffer.data<float>());

  const Ids ids = id_buffer.read<int64_t>();
  const Floats distances = distance_buffer.read<float>();
  std::vector<Hits> hits;
  for (int64_t query = 0; query < queries.rows; ++query) {
    const int64_t first = offsets[query];
    const int64_t end = offsets[query + 1];
    hits.push_back({end - first,
                    {ids.begin() + first, ids.begin() + end},
                    {distances.begin() + first, distances.begin() + end},
                    {end - first}});
  }
  return hits;
}

int64_t Index::upsert(const Matrix& vectors, const Ids& ids, const Call& call) {
  const Input input(vectors, call.vectors);
  const Buffer id_buffer(call.ids, ids);
  const auto how = sized(call.options);
  int64_t replaced = kJunkCount;
  checked(gpuann_index_upsert, handle_, input.data(), vectors.type, vectors.rows,
          id_buffer.data<int64_t>(), &replaced, &how);
  return replaced;
}

int64_t Index::remove(const Ids& ids, const Call& call) {
  const Buffer id_buffer(call.ids, ids);
  const auto how = sized(call.options);
  int64_t removed = kJunkCount;
  checked(gpuann_index_remove, handle_, id_buffer.data<int64_t>(), std::ssize(ids), &removed, &how);
  return removed;
}

Matrix Index::read(const Ids& ids, Bytes* found, const Call& call) const {
  const int32_t dimension = info().dimension;
  const Buffer id_buffer(call.ids, ids);
  const Buffer vectors(call.vectors, ids.size() * dimension, sizeof(float));
  const Buffer flags(call.counts, ids.size(), 1);
  const auto how = sized(call.options);
  checked(gpuann_index_read, handle_, id_buffer.data<int64_t>(), std::ssize(ids),
          vectors.data<float>(), found != nullptr ? flags.data<uint8_t>() : nullptr, &how);
  if (found != nullptr) *found = flags.read<uint8_t>();
  return {std::ssize(ids), dimension, vectors.read<float>()};
}

Encoded Index::encode(const Matrix& vectors, const Call& call) const {
  const gpuann_index_info sizes = info();
  const Input input(vectors, call.vectors);
  const Buffer lists(Memory::host, vectors.rows, sizeof(uint32_t));
  const Buffer codes(Memory::host, vectors.rows * sizes.code_bytes, 1);
  const Buffer stored(Memory::host, vectors.rows * sizes.vector_bytes, 1);
  const auto how = sized(call.options);
  checked(gpuann_index_encode, handle_, input.data(), vectors.type, vectors.rows,
          lists.data<uint32_t>(), codes.data<uint8_t>(), stored.data<uint8_t>(), &how);
  return {lists.read<uint32_t>(), codes.read<uint8_t>(), stored.read<uint8_t>()};
}

void Index::add_encoded(const Encoded& rows, const Ids& ids, int32_t replace, const Call& call) {
  const auto how = sized(call.options);
  checked(gpuann_index_add_encoded, handle_, rows.lists.data(), rows.codes.data(),
          rows.stored.data(), std::ssize(ids), ids.data(), replace, &how);
}

void Index::retrain(gpuann_index_options options, const Call& call) {
  const auto how = sized(call.options);
  options = sized(options);
  checked(gpuann_index_retrain, handle_, &options, &how);
}

Filter::Filter(const Context& context, int32_t kind, const Ids& ids, const Call& call) {
  const auto how = sized(call.options);
  const auto create = [&](const Buffer& data, int64_t count) {
    checked(gpuann_filter_create, context.get(), kind, data.data(), count, &handle_, &how);
  };
  if (kind == GPUANN_FILTER_ALLOW_BITS || kind == GPUANN_FILTER_DENY_BITS) {
    create(Buffer(call.ids, bits_of(ids)), ids.empty() ? 0 : ids.back() + 1);
  } else {
    create(Buffer(call.ids, ids), std::ssize(ids));
  }
}

Cursor::Cursor(const Index& index, const Matrix& query, gpuann_search_options options,
               const Call& call) {
  const Input input(query, call.queries);
  const auto how = sized(call.options);
  options = sized(options);
  checked(gpuann_cursor_create, index.get(), input.data(), query.type, &options, &handle_, &how);
}

Hits Cursor::next(int64_t k, const Call& call) {
  const Buffer ids(call.ids, k, sizeof(int64_t));
  const Buffer distances(call.distances, k, sizeof(float));
  const auto how = sized(call.options);
  int64_t count = kJunkCount;
  checked(gpuann_cursor_next, handle_, k, ids.data<int64_t>(), distances.data<float>(), &count,
          &how);
  return {k, ids.read<int64_t>(), distances.read<float>(), {count}};
}

Ids Cursor::rest(int64_t k) {
  Ids all;
  for (bool full = true; full;) {
    const Ids page = next(k).ids_of(0);
    all.insert(all.end(), page.begin(), page.end());
    full = std::ssize(page) == k;
  }
  return all;
}

}  // namespace gpuann::test
