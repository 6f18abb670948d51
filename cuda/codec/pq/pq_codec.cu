#include "cuda/codec/pq/pq_codec.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/codec/pq/rescorer.cuh"
#include "cuda/codec/pq/scans.hpp"
#include "cuda/pages/write_rows.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/scan/grouped_scan.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

float longest_residual(const ProductQuantizer& quantizer) {
  const PqShape& shape = quantizer.shape;
  const float* component = quantizer.codebook.data();
  double total = 0;
  for (int m = 0; m < shape.subquantizers; ++m) {
    double longest = 0;
    for (int code = 0; code < shape.codewords(); ++code) {
      double square = 0;
      for (int i = 0; i < shape.width(); ++i, ++component)
        square += double{*component} * *component;
      longest = std::max(longest, square);
    }
    total += longest;
  }
  return static_cast<float>(std::sqrt(total));
}

// For write_to_pages().
struct PqTerms {
  PqView pq;

  __device__ void write(const PageLayout& layout, uint32_t list, uint32_t* code) const {
    const PqShape& shape = pq.codebook.shape;
    float norm = 0;
    float product = 0;
    for (int m = lane_id(); m < shape.subquantizers; m += 32) {
      const float* word = pq.codebook.word(m, sub_code(code, m, shape.bits));
      for (int i = shape.start(m), end = shape.start(m + 1); i < end; ++i, ++word) {
        norm = fmaf(*word, *word, norm);
        product = fmaf(*word, pq.origin(list)[i] - pq.centre[i], product);
      }
    }
    norm = warp_sum(norm);
    product = warp_sum(product);
    if (lane_id() != 0) return;
    code[layout.term_at(kNorm)] = __float_as_uint(norm);
    if (layout.has_term[kPrecomputed])
      code[layout.term_at(kPrecomputed)] = __float_as_uint(fmaf(2, product, norm));
  }
};

// For score_grouped_codes().
struct PqScorer {
  PqRescorer rescorer;

  __device__ float score(uint32_t /*slot*/, uint32_t query, uint32_t position) const {
    return rescorer.rescore(query, position, 0);
  }
};

// Tables cost a look-up for each query, row and sub-quantizer. The list-major scan costs more to
// start, but decodes a row once for all the queries that probe it.
double lut_seconds(const CodeSearch& search, const PqShape& shape, LutScope tables) {
  const double scores = static_cast<double>(search.queries) * search.rows_probed();
  const double tables_built =
      static_cast<double>(search.queries) * (tables == LutScope::per_list ? search.probes : 1);
  const double look_ups = scores * round_up(shape.subquantizers, tuning::kLookUpsAtOnce) +
                          tables_built * shape.codewords() * shape.dimension;
  return look_ups * tuning::kTableSecondsPerLookUp;
}

// Less its products, which count for little where the two scans are close.
double list_major_setup_seconds(const CodeSearch& search, const DecodeView& table) {
  const auto rows = static_cast<double>(search.lists.statistics.rows);
  const double scores = static_cast<double>(search.queries) * search.rows_probed();
  const double rows_decoded = rows * -std::expm1(-scores / std::max(rows, 1.0));
  const double pairs_staged =
      table.streamed ? static_cast<double>(search.queries) * search.probes : 0;
  return tuning::kListMajorStartSeconds +
         table.depth * (rows_decoded * tuning::kListMajorSecondsPerComponent +
                        pairs_staged * tuning::kStagingSecondsPerComponent);
}

class PqCodec final : public GpuCodec {
 public:
  // It waits after each step, since a failure in the next would free what the GPU works on.
  PqCodec(const Workspace& workspace, const ProductQuantizer& quantizer, const GpuIvf& ivf,
          bool half_scoring)
      : codebook_(workspace, quantizer.shape, quantizer.shape.codewords()) {
    codebook_.assign(workspace, quantizer.codebook);
    workspace.wait();
    pq_ = {codebook_.view(), ivf.origins(), ivf.centre(), longest_residual(quantizer)};
    if (half_scoring)
      table_ = DecodeTable::make(workspace, quantizer, ivf.for_assigning().count, pq_);
    workspace.wait();
  }

  size_t bytes() const override { return codebook_.bytes() + (table_ ? table_->bytes() : 0); }
  size_t encode_scratch_bytes(int64_t rows) const override { return rows * shape().subquantizers; }

  void encode(const Workspace& workspace, const Residuals& residuals, uint8_t* sub_codes,
              uint8_t* codes) const override {
    find_codewords(workspace, pq_.codebook, residuals, sub_codes);
    pack_codes(workspace, shape(), sub_codes, residuals.count, codes);
  }

  void write_rows(const Workspace& workspace, const Pages& pages,
                  const PlacedRows& rows) const override {
    launch(write_to_pages<PqTerms>, warp_each(rows.count * pages.layout.copies), workspace, pages,
           PqTerms{pq_}, shape().code_bytes(), rows);
  }

  void scan_groups(const Workspace& workspace, const Pages& pages, const Queries& queries,
                   const Groups& groups, float* /*scratch*/) const override {
    scan_grouped_codes(workspace, groups, PqScorer{{pages, pq_, queries}});
  }

  double scan_seconds(const CodeSearch& search) const override {
    const double by_tables = lut_seconds(search, shape(), choose_tables(search));
    if (!table_ || search.has_predicates) return by_tables;
    const double scores = static_cast<double>(search.queries) * search.rows_probed();
    return std::min(by_tables, list_major_setup_seconds(search, table_->view) +
                                   scores * tuning::coded_pair_seconds(table_->view.depth));
  }

  CodeScans make_scans(Arena& arena, const CodeSearch& search) const override {
    const auto lut_scan = [&](LutScope tables, size_t most_bytes) {
      return make_lut_scan(arena, search, pq_, tables,
                           std::min(search.gpu.scratch_cap() / 4, most_bytes));
    };
    const LutScope tables = choose_tables(search);
    const size_t shared = arena.mark();
    CodeScans scans;
    if (chooses_list_major(search, tables)) {
      scans.fast = make_list_major_scan(arena, search, pq_, table_->view);
    } else if (tables == LutScope::per_query && !search.inner_product) {
      scans.fast = lut_scan(tables, tuning::kScanScoreBytes);
    }
    arena.rewind(shared);
    // Only the precomputed terms of L2 lose digits to cancellation. Inner product has none, so
    // there a table for each query needs no retry either.
    scans.fallback = lut_scan(search.inner_product ? tables : LutScope::per_list,
                              scans.fast ? tuning::kRetryScoreBytes : tuning::kScanScoreBytes);
    return scans;
  }

 private:
  const PqShape& shape() const { return pq_.codebook.shape; }

  LutScope choose_tables(const CodeSearch& search) const {
    const size_t table_bytes = sizeof(float) * shape().subquantizers * shape().codewords();
    const bool possible =
        (search.inner_product || search.lists.pages.layout.has_term[kPrecomputed]) &&
        table_bytes <= search.gpu.scratch_cap() / 4;
    return possible && search.asked != Scan::residual_tables ? LutScope::per_query
                                                             : LutScope::per_list;
  }

  bool chooses_list_major(const CodeSearch& search, LutScope tables) const {
    if (!table_) return false;
    const bool wanted =
        search.asked == Scan::fastest
            ? list_major_setup_seconds(search, table_->view) < lut_seconds(search, shape(), tables)
            : search.asked == Scan::list_major;
    return wanted && list_major_fits(search, [&](Arena& arena, const CodeSearch& lone) {
             make_list_major_scan(arena, lone, pq_, table_->view);
           });
  }

  Codebook codebook_;
  PqView pq_{};
  std::optional<DecodeTable> table_;  // if the list-major scan may run
};

std::unique_ptr<GpuCodec> make(const Workspace& workspace, const Model& model, const GpuIvf& ivf,
                               const StoreOptions& options) {
  return std::make_unique<PqCodec>(workspace, pq_of(model), ivf, options.half_scoring);
}

size_t estimate_bytes(const Model& model) {
  const PqShape& shape = pq_of(model).shape;
  // Padding at most doubles a sub-vector, and rounds up to a chunk of the list-major scan.
  const size_t padded = size_t{2} * shape.subquantizers * shape.width() + DecodeView::kHeldChunk;
  const size_t codebook =
      2 * sizeof(float) * shape.codewords() * shape.subquantizers * shape.width();
  return codebook + (sizeof(float) * model.lists() + sizeof(__half) * kMostCodewords) * padded;
}

int row_terms(const Model& model, const StoreOptions& options) {
  if (traits_of(model.metric).inner_product) return 0;
  return options.precomputed_terms ? 2 : 1;
}

}  // namespace

const CodecKind kPqCodec{make, estimate_bytes, row_terms};

}  // namespace gpuann::cuda
