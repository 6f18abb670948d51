// All that the rest of the back end knows of a kind of code. The lists (ivf/) give a codec
// residuals and probes, and the pages (pages/) keep its bytes. A new kind is a folder here, with a
// CodecKind, and a line in kind_of() in model/gpu_model.cpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cuda/filter/groups.hpp"
#include "cuda/ivf/centroids.hpp"
#include "cuda/pages/row_io.hpp"
#include "cuda/scan/code_scan.hpp"

namespace gpuann::cuda {

// The scans of one search. They never run together, so their scratch overlaps.
struct CodeScans {
  std::unique_ptr<CodeScan> fast;      // may ask for retries; null if the other is the fastest
  std::unique_ptr<CodeScan> fallback;  // never asks for one
  bool takes_distances = false;        // the first is faster with ProbedQueries::distances
};

// Pointers are for kernels, and each function only queues its work.
class GpuCodec {
 public:
  virtual ~GpuCodec() = default;

  virtual size_t bytes() const = 0;  // of GPU memory
  virtual size_t encode_scratch_bytes(int64_t rows) const = 0;

  // Writes [row][Model::copy_bytes()].
  virtual void encode(const Workspace& workspace, const Residuals& residuals, uint8_t* scratch,
                      uint8_t* codes) const = 0;

  // Puts rows into pages, with their terms; see pages/write_rows.cuh.
  virtual void write_rows(const Workspace& workspace, const Pages& pages,
                          const PlacedRows& rows) const = 0;

  // Writes the keys of groups; see scan/grouped_scan.cuh. `scratch` has room for their queries.
  virtual void scan_groups(const Workspace& workspace, const Pages& pages, const Queries& queries,
                           const Groups& groups, float* scratch) const = 0;

  // About how long the faster of those scans takes.
  virtual double scan_seconds(const CodeSearch& search) const = 0;

  // Chooses the scans, and takes their scratch. Nothing is taken from the arena afterwards.
  virtual CodeScans make_scans(Arena& arena, const CodeSearch& search) const = 0;
};

// How to make a codec of one kind, and what is known of it from the model's shapes alone.
struct CodecKind {
  std::unique_ptr<GpuCodec> (*make)(const Workspace& workspace, const Model& model,
                                    const GpuIvf& ivf, const StoreOptions& options);
  size_t (*estimate_bytes)(const Model& model);                       // on the high side
  int (*row_terms)(const Model& model, const StoreOptions& options);  // 0 to 2; see PageLayout
};

}  // namespace gpuann::cuda
