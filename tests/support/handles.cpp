#include "tests/support/handles.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace gpuann::test {
namespace {

std::atomic<int64_t> running_calls = 0;

class Outputs {
 public:
  Outputs(int64_t queries, int64_t k, const Call& call)
      : k_(k),
        ids_(call.ids, queries * k, sizeof(int64_t)),
        distances_(call.distances, queries * k, sizeof(float)),
        counts_(call.counts, queries, sizeof(int64_t)) {}

  int64_t* ids() const { return ids_.data<int64_t>(); }
  float* distances() const { return distances_.data<float>(); }
  int64_t* counts() const { return counts_.data<int64_t>(); }

  Hits read() const {
    return {k_, ids_.read<int64_t>(), distances_.read<float>(), counts_.read<int64_t>()};
  }

 private:
  int64_t k_;
  Buffer ids_;
  Buffer distances_;
  Buffer counts_;
};

template <class T>
std::vector<T> part_of(const std::vector<T>& all, int64_t first, int64_t count) {
  return {all.begin() + first, all.begin() + first + count};
}

template <class T>
std::vector<T> found_part(const Hits& hits, const std::vector<T>& slots, int64_t query) {
  return part_of(slots, query * hits.k, std::clamp<int64_t>(hits.counts.at(query), 0, hits.k));
}

int32_t append_bytes(void* user, const void* data, uint64_t size) {
  const auto* first = static_cast<const uint8_t*>(data);
  auto& bytes = *static_cast<Bytes*>(user);
  bytes.insert(bytes.end(), first, first + size);
  return 0;
}

}  // namespace

LibraryCall::LibraryCall() { ++running_calls; }
LibraryCall::~LibraryCall() { --running_calls; }
bool LibraryCall::any_running() { return running_calls > 0; }

Failure::Failure(gpuann_status code, const std::string& cause)
    : std::runtime_error(text(gpuann_status_name(code), ": ", cause)),
      status(code),
      message(cause) {}

gpuann_error junk_error() {
  gpuann_error error;
  std::memset(error.message, '#', sizeof(error.message));
  return error;
}

void throw_unless_ok(gpuann_status status, const gpuann_error& error) {
  const std::string message(error.message, strnlen(error.message, sizeof(error.message)));
  if (message.size() == sizeof(error.message) || message.find('\n') != std::string::npos ||
      message.empty() != (status == GPUANN_OK)) {
    throw std::logic_error(text("status ", status, " came with the message \"", message, "\""));
  }
  if (status != GPUANN_OK) throw Failure(status, message);
}

Verdict fails(const std::function<void()>& action, gpuann_status status,
              std::initializer_list<std::string> words) {
  try {
    action();
  } catch (const Failure& thrown) {
    if (thrown.status != status) return failure("it failed otherwise, with ", thrown.what());
    for (const std::string& word : words) {
      if (thrown.message.find(word) == std::string::npos) {
        return failure("\"", thrown.message, "\" lacks \"", word, "\"");
      }
    }
    return {true, thrown.what()};
  }
  return failure("it succeeded");
}

Call all_in(Memory memory) { return {memory, memory, memory, memory, memory}; }

Call reporting_to(Progress& callback) {
  Call call;
  call.options.progress = [](void* user, const char* /*task*/, int64_t done, int64_t total) {
    return (*static_cast<Progress*>(user))(done, total) ? 1 : 0;
  };
  call.options.progress_user = &callback;
  return call;
}

std::vector<Call> every_placement() {
  std::vector<Call> calls = {all_in(Memory::host), all_in(Memory::gpu),
                             all_in(Memory::gpu_unaligned), all_in(Memory::pinned),
                             all_in(Memory::managed)};
  for (const auto buffer :
       {&Call::vectors, &Call::queries, &Call::ids, &Call::distances, &Call::counts}) {
    calls.emplace_back(all_in(Memory::host)).*buffer = Memory::gpu_unaligned;
    calls.emplace_back(all_in(Memory::gpu)).*buffer = Memory::host;
  }
  return calls;
}

Ids Hits::ids_of(int64_t query) const { return found_part(*this, ids, query); }
Floats Hits::distances_of(int64_t query) const { return found_part(*this, distances, query); }

Hits Hits::slice(int64_t first, int64_t count) const {
  return {k, part_of(ids, first * k, count * k), part_of(distances, first * k, count * k),
          part_of(counts, first, count)};
}

Hits Hits::prefix(int64_t length) const {
  Hits shorter;
  for (int64_t query = 0; query < queries(); ++query) {
    shorter.append({length,
                    part_of(ids, query * k, length),
                    part_of(distances, query * k, length),
                    {std::min(counts[query], length)}});
  }
  return shorter;
}

void Hits::append(const Hits& more) {
  k = more.k;
  ids.insert(ids.end(), more.ids.begin(), more.ids.end());
  distances.insert(distances.end(), more.distances.begin(), more.distances.end());
  counts.insert(counts.end(), more.counts.begin(), more.counts.end());
}

bool is_gpu(const std::string& device) { return device.starts_with("cuda"); }

gpuann_limits limits() {
  auto found = sized<gpuann_limits>();
  checked(gpuann_get_limits, &found);
  return found;
}

// ---- Context

Context::Context(const std::string& devices, gpuann_context_options options) {
  options = sized(options);
  checked(gpuann_context_create, devices.c_str(), &options, &handle_);
}

gpuann_context_info Context::info() const {
  auto found = sized<gpuann_context_info>();
  checked(gpuann_context_get_info, handle_, &found);
  return found;
}

Hits Context::knn(int32_t metric, const Matrix& vectors, const Matrix& queries, int64_t k,
                  const Call& call) const {
  const Input base(vectors, call.vectors);
  const Input input(queries, call.queries);
  const Outputs out(queries.rows, k, call);
  const auto how = sized(call.options);
  const auto options = sized(gpuann_knn_options{.struct_size = 0, .metric = metric});
  checked(gpuann_knn, handle_, vectors.dimension, base.data(), vectors.type, vectors.rows,
          input.data(), queries.type, queries.rows, k, &options, out.ids(), out.distances(),
          out.counts(), &how);
  return out.read();
}

Hits Context::select(const Matrix& matrix, int64_t k, gpuann_select_options options,
                     const Call& call) const {
  const Input input(matrix, call.vectors);
  const Outputs out(matrix.rows, k, call);
  const auto how = sized(call.options);
  options = sized(options);
  checked(gpuann_select, handle_, static_cast<const float*>(input.data()), matrix.rows,
          matrix.dimension, k, &options, out.ids(), out.distances(), &how);
  Hits hits = out.read();
  hits.counts.assign(matrix.rows, k);
  return hits;
}

Hits Context::merge(int32_t metric, const std::vector<Hits>& parts, const Call& call) const {
  Hits all;
  for (const Hits& part : parts) all.append(part);
  const Buffer ids(call.vectors, all.ids);
  const Buffer distances(call.queries, all.distances);
  const int64_t queries = parts.front().queries();
  const Outputs out(queries, all.k, call);
  const auto how = sized(call.options);
  checked(gpuann_merge, handle_, metric, ids.data<int64_t>(), distances.data<float>(),
          std::ssize(parts), queries, all.k, out.ids(), out.distances(), out.counts(), &how);
  return out.read();
}

// ---- Index

Index::Index(const Context& context, int32_t dimension, gpuann_index_options options) {
  options = sized(options);
  checked(gpuann_index_create, context.get(), dimension, &options, &handle_);
}

Index Index::build(const Context& context, const Matrix& vectors,
                   const gpuann_index_options& options, const Ids& ids) {
  Index index(context, vectors.dimension, options);
  index.train(vectors);
  index.add(vectors, ids);
  return index;
}

Index Index::load(const Context& context, const Bytes& saved, gpuann_index_options options,
                  const Call& call) {
  gpuann_index* loaded = nullptr;
  const auto how = sized(call.options);
  options = sized(options);
  checked(gpuann_index_load_memory, context.get(), saved.data(), saved.size(), &options, &loaded,
          &how);
  return Index(loaded);
}

gpuann_index_info Index::info() const {
  auto found = sized<gpuann_index_info>();
  checked(gpuann_index_get_info, handle_, &found, nullptr);
  return found;
}

gpuann_index_options Index::options() const {
  auto found = sized<gpuann_index_options>();
  checked(gpuann_index_get_info, handle_, nullptr, &found);
  return found;
}

void Index::train(const Matrix& vectors, const Call& call) {
  const Input input(vectors, call.vectors);
  const auto how = sized(call.options);
  checked(gpuann_index_train, handle_, input.data(), vectors.type, vectors.rows, &how);
}

void Index::add(const Matrix& vectors, const Ids& ids, const Call& call) {
  const Input input(vectors, call.vectors);
  const Buffer id_buffer(call.ids, ids);
  const auto how = sized(call.options);
  checked(gpuann_index_add, handle_, input.data(), vectors.type, vectors.rows,
          ids.empty() ? nullptr : id_buffer.data<int64_t>(), &how);
}

Hits Index::search(const Matrix& queries, int64_t k, gpuann_search_options options,
                   const Call& call) const {
  const Input input(queries, call.queries);
  const Outputs out(queries.rows, k, call);
  const auto how = sized(call.options);
  options = sized(options);
  checked(gpuann_index_search, handle_, input.data(), queries.type, queries.rows, k, &options,
          out.ids(), out.distances(), out.counts(), &how);
  return out.read();
}

Hits Index::search_in_batches(const Matrix& queries, int64_t batch, int64_t k,
                              const gpuann_search_options& options, const Call& call) const {
  Hits hits;
  for (int64_t first = 0; first < queries.rows; first += batch) {
    const Matrix part = queries.slice(first, std::min(batch, queries.rows - first));
    hits.append(search(part, k, options, call));
  }
  return hits;
}

void Index::set_search_defaults(gpuann_search_options options) {
  options = sized(options);
  checked(gpuann_index_set_search_defaults, handle_, &options, nullptr);
}

Index Index::copy_to(const Context& context, gpuann_index_options options, const Call& call) const {
  gpuann_index* copy = nullptr;
  const auto how = sized(call.options);
  options = sized(options);
  checked(gpuann_index_copy, handle_, context.get(), &options, &copy, &how);
  return Index(copy);
}

Bytes Index::save(int32_t format, const Call& call) const {
  Bytes saved;
  const auto how = sized(call.options);
  checked(gpuann_index_save, handle_, format, append_bytes, &saved, &how);
  return saved;
}

gpuann_search_options at_fixed_probes(const Index& index, gpuann_search_options options) {
  const gpuann_index_options defaults = index.options();
  if (options.probes == 0 && defaults.recall != 0) options.probes = defaults.probes;
  return options;
}

Index with_fixed_probes(Index index) {
  gpuann_search_options defaults{};
  defaults.probes = index.options().probes;
  defaults.rerank = index.options().rerank;
  index.set_search_defaults(defaults);
  return index;
}

gpuann_search_report report_of(const std::function<void(const Call&)>& search, Call call) {
  gpuann_search_report report;
  std::memset(&report, '#', sizeof report);
  report.struct_size = sizeof report;
  report.reserved = 0;
  call.options.report = &report;
  search(call);
  return report;
}

}  // namespace gpuann::test
