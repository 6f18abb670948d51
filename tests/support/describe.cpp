#include "tests/support/describe.hpp"

#include <algorithm>
#include <array>

#include "tests/support/verdict.hpp"

namespace gpuann::test {

const char* metric_name(int32_t metric) {
  return std::array{"L2", "L2", "inner product", "cosine"}.at(metric);
}

const char* type_name(int32_t type) {
  return std::array{"default", "f32", "f16", "bf16", "u8", "i8"}.at(type);
}

const char* scan_name(int32_t scan) {
  return std::array{"default", "list-major", "query-major", "residual tables"}.at(scan);
}

std::string describe(const Matrix& matrix) {
  return text(matrix.rows, " x ", matrix.dimension, " ", type_name(matrix.type));
}

std::string describe(const Index& index) {
  const gpuann_index_info info = index.info();
  const gpuann_index_options options = index.options();
  std::string words = text(info.rows, " x ", info.dimension, ", ", metric_name(options.metric),
                           ", id_storage ", options.id_storage);
  if (options.kind == GPUANN_KIND_FLAT || options.refine == GPUANN_ON) {
    words += text(", ", type_name(options.vector_type), " vectors",
                  options.vector_storage == GPUANN_VECTORS_HOST ? " on the host" : "");
  }
  if (options.kind == GPUANN_KIND_FLAT) return "flat " + words;
  return text("IVF-PQ ", words, ", ", options.lists, " lists (longest ", info.longest_list, "), ",
              options.subquantizers, " x ", options.bits, " bits, ",
              type_name(options.scoring_type), " scoring, terms ",
              options.precomputed_terms == GPUANN_OFF ? "off" : "on");
}

std::string describe(const Call& call) {
  return text("vectors: ", name_of(call.vectors), ", queries: ", name_of(call.queries),
              ", ids: ", name_of(call.ids), ", distances: ", name_of(call.distances),
              ", counts: ", name_of(call.counts));
}

std::string excerpt(const Hits& hits, int64_t query, int64_t rank) {
  const int64_t first = std::max<int64_t>(rank - 2, 0);
  std::string words = text("count ", hits.counts[query], ", from rank ", first, ":");
  for (int64_t i = first; i < std::min(first + 6, hits.k); ++i) {
    words += text(" ", hits.ids[query * hits.k + i], ":", hits.distances[query * hits.k + i]);
  }
  return words;
}

}  // namespace gpuann::test
