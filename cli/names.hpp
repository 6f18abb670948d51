// The words for the header's constants, for both flags and reports.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "gpuann.h"

namespace gpuann::cli {

struct Name {
  std::string_view word;
  int32_t value;
};

constexpr std::string_view word_for(std::span<const Name> names, int32_t value) {
  for (const Name& name : names) {
    if (name.value == value) return name.word;
  }
  return "unknown";
}

inline constexpr Name kSwitch[] = {{"on", GPUANN_ON}, {"off", GPUANN_OFF}};
inline constexpr Name kKinds[] = {
    {"auto", GPUANN_KIND_AUTO},
    {"ivf-pq", GPUANN_KIND_IVF_PQ},
    {"ivf-scalar", GPUANN_KIND_IVF_SCALAR},
    {"flat", GPUANN_KIND_FLAT},
};
inline constexpr Name kMetrics[] = {
    {"l2", GPUANN_METRIC_L2},
    {"ip", GPUANN_METRIC_INNER_PRODUCT},
    {"cosine", GPUANN_METRIC_COSINE},
};
inline constexpr Name kPrecisions[] = {{"fp16", GPUANN_TYPE_F16}, {"fp32", GPUANN_TYPE_F32}};
inline constexpr Name kVectorTypes[] = {
    {"int8", GPUANN_TYPE_I8},
    {"fp16", GPUANN_TYPE_F16},
    {"fp32", GPUANN_TYPE_F32},
};
inline constexpr Name kIdStorages[] = {
    {"64", GPUANN_IDS_DEVICE_64},
    {"32", GPUANN_IDS_DEVICE_32},
    {"host", GPUANN_IDS_HOST},
};
inline constexpr Name kVectorStorages[] = {
    {"device", GPUANN_VECTORS_DEVICE},
    {"host", GPUANN_VECTORS_HOST},
};
inline constexpr Name kDistributions[] = {
    {"replicas", GPUANN_DISTRIBUTION_REPLICAS},
    {"shards", GPUANN_DISTRIBUTION_SHARDS},
};
inline constexpr Name kScans[] = {
    {"auto", 0},
    {"list-major", GPUANN_SCAN_LIST_MAJOR},
    {"query-major", GPUANN_SCAN_QUERY_MAJOR},
    {"residual-tables", GPUANN_SCAN_RESIDUAL_TABLES},
};
inline constexpr Name kFormats[] = {
    {"faiss", GPUANN_FORMAT_FAISS},
    {"gpuann", GPUANN_FORMAT_NATIVE},
};
inline constexpr Name kDecimalMarks[] = {{"point", '.'}, {"comma", ','}};
inline constexpr Name kDirections[] = {
    {"smallest", GPUANN_SELECT_SMALLEST},
    {"largest", GPUANN_SELECT_LARGEST},
};
inline constexpr Name kSelectMethods[] = {
    {"auto", 0},
    {"warp", GPUANN_SELECT_BY_WARP},
    {"block", GPUANN_SELECT_BY_BLOCK},
    {"grid", GPUANN_SELECT_BY_GRID},
};
inline constexpr Name kStages[] = {
    {"transfer", GPUANN_STAGE_TRANSFER}, {"coarse", GPUANN_STAGE_COARSE},
    {"bound", GPUANN_STAGE_BOUND},       {"scan", GPUANN_STAGE_SCAN},
    {"select", GPUANN_STAGE_SELECT},     {"rerank", GPUANN_STAGE_RERANK},
};

}  // namespace gpuann::cli
