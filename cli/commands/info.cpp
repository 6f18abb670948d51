// gpuann info
#include <algorithm>
#include <iomanip>

#include "cli/commands/commands.hpp"
#include "cli/console.hpp"
#include "cli/names.hpp"

namespace gpuann::cli {
namespace {

template <class... Parts>
void print_field(std::string_view name, const Parts&... value) {
  print(text(name, ": ", value..., '\n'));
}

void print_devices(std::string_view name, const Context& context) {
  const gpuann_context_info info = context.info();
  print_field(name, info.devices);
  if (info.fallback_reason[0] != '\0') print_field("fallback reason", info.fallback_reason);
}

void print_gpus() {
  constexpr double kGiB = 1 << 30;
  auto gpu = sized<gpuann_gpu_info>();
  for (int32_t number = 0, count = 1; number < count; ++number) {
    gpuann_error error;
    const std::string name = text("cuda:", number);
    if (gpuann_get_gpu_info(number, &gpu, &error) != GPUANN_OK) {
      print_field(name, "unavailable: ", error.message);
      continue;
    }
    count = gpu.gpu_count;
    print_field(name, gpu.name, ", compute capability ", gpu.compute_capability / 10, '.',
                gpu.compute_capability % 10, ", ", gpu.multiprocessors, " multiprocessors, ",
                decimal(gpu.memory_bytes / kGiB, 1), " GiB, ",
                decimal(gpu.memory_bytes_per_second / 1e9, 0), " GB/s");
  }
}

void print_library() {
  print_field("version", gpuann_version());
  print_field("cpu", counted(Context({.devices = "cpu"}).info().threads, "thread", "threads"));
  print_gpus();
  print_devices("auto", Context({}));

  const gpuann_limits most = limits();
  print_field("max dimension", most.max_dimension);
  print_field("max lists", most.max_lists);
  print_field("max devices", most.max_devices);
  print_field("max k", most.max_k);
  print_field("max rows", most.max_rows);
}

void print_index(const Context& context, const Index& index) {
  const gpuann_index_info info = index.info();
  const gpuann_index_options options = index.options();
  print_field("kind", word_for(kKinds, options.kind));
  print_field("metric", word_for(kMetrics, options.metric));
  print_field("dimension", info.dimension);
  print_field("rows", info.rows);
  print_field("attributes", options.attributes);
  if (options.kind != GPUANN_KIND_FLAT) {
    print_field("trained", info.trained ? "yes" : "no");
    print_field("lists", options.lists);
    print_field("second list", options.second_list == GPUANN_ON ? "on" : "off");
    print_field("longest list", info.longest_list);
    print_field("drift", decimal(info.drift, 2));
    print_field("training due", info.training_due ? "yes" : "no");
    if (options.recall != 0) print_field("recall", options.recall);
    print_field("probes", options.probes);
    if (options.rerank != 0) print_field("rerank", std::max(options.rerank, 0));
    print_field("subquantizers", options.subquantizers);
    print_field("components", options.components);
    print_field("bits", options.bits);
    print_field("code bytes", info.code_bytes);
    print_field("rotated", info.rotated ? "yes" : "no");
    print_field("scoring", word_for(kPrecisions, options.scoring_type));
    print_field("precomputed terms", word_for(kSwitch, options.precomputed_terms));
    print_field("refine", word_for(kSwitch, options.refine));
  }
  if (options.kind == GPUANN_KIND_FLAT || options.refine == GPUANN_ON) {
    print_field("vector type", word_for(kVectorTypes, options.vector_type));
    print_field("vector storage", word_for(kVectorStorages, options.vector_storage));
  }
  print_field("id storage", word_for(kIdStorages, options.id_storage));
  print_field("distribution", word_for(kDistributions, options.distribution));
  print_field("fingerprint", std::hex, std::setfill('0'), std::setw(16), info.model_fingerprint);

  print_devices("device", context);
  print_field("host bytes", info.host_bytes);
  print_field("id map bytes", info.id_map_bytes);
  if (context.info().gpu_count > 0) {
    print_field("gpu model bytes", info.gpu_model_bytes);
    print_field("gpu row bytes", info.gpu_row_bytes);
    print_field("gpu vector bytes", info.gpu_vector_bytes);
  }
}

}  // namespace

void run(const InfoCommand& command) {
  const Context context(command.context);
  if (command.index.empty()) return print_library();
  print_index(context, Index::load(context, command.index));
}

}  // namespace gpuann::cli
