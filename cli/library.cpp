#include "cli/library.hpp"

#include "cli/console.hpp"
#include "cli/names.hpp"

namespace gpuann::cli {

gpuann_limits limits() {
  auto limits = sized<gpuann_limits>();
  check(gpuann_get_limits, &limits);
  return limits;
}

Vectors read_base(const Source& source, uint64_t most_rows) {
  const uint64_t most_columns = limits().max_dimension;
  return read_vectors(source, [&](uint64_t rows, uint64_t columns) {
    if (columns > most_columns) {
      fail("the vectors have ", columns, " components, and the limit is ", most_columns);
    }
    if (rows > most_rows) fail("it has ", rows, " rows, and the index holds at most ", most_rows);
  });
}

// Its arguments all come from flags, so an invalid one is a usage error.
Context::Context(const ContextSettings& settings) {
  gpuann_context* context = nullptr;
  gpuann_error error;
  const gpuann_status status =
      gpuann_context_create(settings.devices.c_str(), &settings.options, &context, &error);
  if (status == GPUANN_INVALID_ARGUMENT) throw UsageError(error.message);
  if (status != GPUANN_OK) fail(error.message);
  handle_.reset(context, gpuann_context_destroy);
}

gpuann_context_info Context::info() const {
  auto info = sized<gpuann_context_info>();
  check(gpuann_context_get_info, handle(), &info);
  return info;
}

std::string Context::description() const {
  const gpuann_context_info about = info();
  if (about.gpu_count > 0) return text(about.devices, " (", first_gpu_info().name, ")");
  const bool fell_back = about.fallback_reason[0] != '\0';
  return text(about.devices, " (", counted(about.threads, "thread", "threads"),
              fell_back ? "; no GPU: " : "", about.fallback_reason, ")");
}

int32_t Context::first_gpu() const {
  constexpr std::string_view kPrefix = "cuda:";
  const std::string devices = info().devices;
  return devices.starts_with(kPrefix) ? std::stoi(devices.substr(kPrefix.size())) : 0;
}

gpuann_gpu_info Context::first_gpu_info() const {
  auto info = sized<gpuann_gpu_info>();
  check(gpuann_get_gpu_info, first_gpu(), &info);
  return info;
}

void Context::knn(int32_t metric, const Vectors& base, const Vectors& queries, Hits& hits,
                  const gpuann_call_options* call) const {
  auto options = sized<gpuann_knn_options>();
  options.metric = metric;
  check(gpuann_knn, handle(), base.dimension, base.data(), base.type, base.count, queries.data(),
        queries.type, queries.count, hits.k, &options, hits.ids.data(), hits.distances.data(),
        hits.counts.data(), call);
}

Index Index::create(const Context& context, int32_t dimension,
                    const gpuann_index_options& options) {
  gpuann_index* index = nullptr;
  check(gpuann_index_create, context.handle(), dimension, &options, &index);
  return Index(index);
}

Index Index::load(const Context& context, const std::string& path,
                  const gpuann_index_options& options) {
  ProgressBar bar;
  gpuann_index* index = nullptr;
  check(gpuann_index_load_file, context.handle(), path.c_str(), &options, &index, bar.call());
  return Index(index);
}

gpuann_index_info Index::info() const {
  auto info = sized<gpuann_index_info>();
  check(gpuann_index_get_info, handle(), &info, nullptr);
  return info;
}

gpuann_index_options Index::options() const {
  auto options = sized<gpuann_index_options>();
  check(gpuann_index_get_info, handle(), nullptr, &options);
  return options;
}

std::string Index::description() const {
  const gpuann_index_info about = info();
  const gpuann_index_options chosen = options();
  std::string words = text(word_for(kKinds, chosen.kind), ", ", about.rows, " x ", about.dimension,
                           ", ", word_for(kMetrics, chosen.metric));
  if (chosen.kind == GPUANN_KIND_FLAT) return words;
  const std::string parts = chosen.kind == GPUANN_KIND_IVF_PQ
                                ? counted(chosen.subquantizers, "sub-quantizer", "sub-quantizers")
                                : counted(chosen.components, "component", "components");
  return text(words, ", ", counted(chosen.lists, "list", "lists"),
              chosen.second_list == GPUANN_ON ? ", two for each row, " : ", ", parts, " of ",
              counted(chosen.bits, "bit", "bits"), about.rotated != 0 ? ", rotated" : "",
              chosen.refine == GPUANN_ON ? ", refined" : "");
}

void Index::search(const Vectors& queries, const gpuann_search_options& options, Hits& hits,
                   int64_t first, const gpuann_call_options* call) const {
  check(gpuann_index_search, handle(), queries.data(), queries.type, queries.count, hits.k,
        &options, hits.ids.data() + first * hits.k, hits.distances.data() + first * hits.k,
        hits.counts.data() + first, call);
}

void Index::save(const std::string& path, int32_t format) const {
  ProgressBar bar;
  check(gpuann_index_save_file, handle(), format, path.c_str(), bar.call());
}

}  // namespace gpuann::cli
