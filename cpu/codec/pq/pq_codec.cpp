#include "cpu/codec/pq/pq_codec.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "cpu/gemm/panel.hpp"
#include "cpu/simd/target.hpp"

namespace gpuann::cpu {
namespace {

constexpr int kAnyQuads = 3;  // stands for three or more

Codebook codewords_of(const ProductQuantizer& pq) {
  return {pq.shape, pq.shape.codewords(), pq.codebook.data()};
}

// To the bytes that PqShape::code_bytes() describes.
void pack_code(const uint32_t* subcodes, const PqShape& shape, uint8_t* code) {
  uint32_t window = 0;
  uint32_t held = 0;  // bits in the window
  for (int32_t m = 0; m < shape.subquantizers; ++m) {
    window |= subcodes[m] << held;
    for (held += shape.bits; held >= 8; held -= 8, window >>= 8U) {
      *code++ = static_cast<uint8_t>(window);
    }
  }
  if (held > 0) *code = static_cast<uint8_t>(window);
}

class PqEncoder final : public Encoder {
 public:
  PqEncoder(const ProductQuantizer& pq, const Engine& engine, const Resources& resources)
      : shape_(pq.shape),
        threads_(resources.threads),
        assigner_(engine.assigner(codewords_of(pq), resources)) {}

  void encode(Points residuals, uint8_t* codes, const Call& call) const override {
    std::vector<uint32_t> subcodes(residuals.count * shape_.subquantizers);
    assigner_->assign(residuals, subcodes.data(), call);
    const auto pack_block = [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        pack_code(&subcodes[i * shape_.subquantizers], shape_, codes + i * shape_.code_bytes());
      }
    };
    for_each_block(threads_, residuals.count, rows_per_block(shape_.subquantizers), pack_block);
  }

  uint64_t scratch_per_row() const override { return sizeof(uint32_t) * shape_.subquantizers; }
  uint64_t bytes() const override { return assigner_->bytes(); }

 private:
  PqShape shape_;
  ThreadPool& threads_;
  std::unique_ptr<Assigner> assigner_;
};

std::unique_ptr<Encoder> make_pq_encoder(const Model& model, const Engine& engine,
                                         const Resources& resources) {
  return std::make_unique<PqEncoder>(pq_of(model), engine, resources);
}

std::unique_ptr<CodeSource> make_pq_source(const Model& model, const PagedLists& lists,
                                           const Kernels& kernels, const Resources& /*resources*/) {
  return std::make_unique<PqSource>(model, lists, kernels);
}

// The fast engine keeps up to four copies of the codebook, padded.
uint64_t estimate_pq_bytes(const Model& model) {
  constexpr int64_t kPadding = 64;
  const PqShape& shape = pq_of(model).shape;
  return 4 * sizeof(float) * round_up(shape.codewords(), kPadding) * shape.subquantizers *
         (shape.width() + 1);
}

}  // namespace

constinit const CodecKind kPqKind = {make_pq_encoder, make_pq_source, estimate_pq_bytes};

PqSource::PqSource(const Model& model, const PagedLists& lists, const Kernels& kernels)
    : RowSource(kernels, lists, model.ivf->dimension, model.metric),
      origins_(*model.ivf),
      shape_(pq_of(model).shape),
      quads_(ceil_div(shape_.width(), 4)),
      padded_(int64_t{shape_.subquantizers} * shape_.codewords() * 4 * quads_),
      transposed_(transpose(codewords_of(pq_of(model)), shape_.codewords())) {
  for (int32_t m = 0; m <= shape_.subquantizers; ++m) starts_.push_back(shape_.start(m));
  const Codebook codebook = codewords_of(pq_of(model));
  for (int32_t m = 0; m < shape_.subquantizers; ++m) {
    for (int32_t word = 0; word < codebook.count; ++word) {
      std::copy_n(codebook.at(m, word), shape_.width(),
                  &padded_[codebook.number(m, word) * 4 * quads_]);
    }
  }
}

// Whole padded codewords are copied, and each one's padding is covered by the next.
template <int Bits, int Quads>
void PqSource::decode_as(const uint8_t* codes, int32_t count, float* out) const {
  const int64_t floats = 4 * (Quads == kAnyQuads ? quads_ : Quads);
  const PqShape shape = shape_;
  const int32_t* starts = starts_.data();
  for (int32_t row = 0; row < count; ++row, codes += shape.code_bytes(), out += shape.dimension) {
    const float* codewords = padded_.data();
    const auto copy = [&](int32_t m, uint32_t word) {
      float* to = out + starts[m];
      for (int64_t i = 0; i < floats; i += 4) {
        std::memcpy(to + i, codewords + word * floats + i, 4 * sizeof(float));
      }
      codewords += floats << Bits;
    };
    int32_t m = 0;
    const uint8_t* next = codes;
    for (; m + kSubcodeGroup <= shape.subquantizers; m += kSubcodeGroup, next += Bits) {
      const uint64_t group = load_group(next);
      GPUANN_UNROLL
      for (int i = 0; i < kSubcodeGroup; ++i) copy(m + i, subcode<Bits>(group, i));
    }
    for (int i = 0; m + i < shape.subquantizers; ++i)
      copy(m + i, subcode<Bits>(load_group(next), i));
  }
}

void PqSource::decode(const uint8_t* codes, int32_t count, float* out) const {
  as_constant<4, 8>(shape_.bits, [&](auto bits) {
    as_constant<1, kAnyQuads>(quads_, [&](auto quads) {
      decode_as<decltype(bits)::value, decltype(quads)::value>(codes, count, out);
    });
  });
}

Matrix PqSource::read(Place first, int32_t count, float* buffer) const {
  decode(lists().code(first), count, buffer);
  return rows_at(buffer, count);
}

void PqSource::load(Place first, int32_t count, const float* /*centre*/, float* out,
                    float* squared_lengths) const {
  read(first, count, out);
  std::copy_n(&lists().page(first).metadata->squared_lengths[first.slot % kPageRows], count,
              squared_lengths);
}

// With y the decoded residual and c the list's origin less centre(), the terms are |y|^2 and, for
// distances, the |y|^2 + 2 c.y of lut_scan.cpp. Both are summed in double.
void PqSource::compute_terms(const Resources& resources, const EncodedRows& rows,
                             std::span<RowTerms> terms) const {
  const int64_t code_bytes = shape_.code_bytes();
  const auto compute_block = [&](int64_t first, int64_t end) {
    std::vector<uint8_t> code(code_bytes + kCodeSlack);
    Aligned<float> row(buffer_size(1));
    Aligned<double> wide(dimension());
    const auto product_with_row = [&](const float* vector, const float* less) {
      kernels().widen(vector, less, dimension(), wide.data());
      double negated = 0;
      kernels().negated_products(wide.data(), one_row(row.data(), dimension()), &negated);
      return -negated;
    };
    for (int64_t i = first; i < end; ++i) {
      std::copy_n(&rows.codes[i * code_bytes], code_bytes, code.begin());
      decode(code.data(), 1, row.data());
      const double square = product_with_row(row.data(), nullptr);
      const double term =
          inner_product() ? 0 : square + 2 * product_with_row(origin(rows.lists[i]), centre());
      terms[i] = {static_cast<float>(square), static_cast<float>(term)};
    }
  };
  for_each_block(resources.threads, std::ssize(terms), rows_per_block(dimension()), compute_block);
}

void PqSource::scan(const CodeSearch& search, std::span<TopK> tops) const {
  const Probes& probes = search.probes;
  const auto luts_are_faster = [&] {
    return lut_cycles(*this, probes) <
           tile_cycles(*this, probes, lists().count(), decoding_cycles());
  };
  const bool lut_fits = lut_size(shape_) <= search.resources.fit(sizeof(float), 4);
  if (lut_fits &&
      (search.scan == Scan::fastest ? luts_are_faster() : search.scan != Scan::list_major)) {
    scan_with_luts(search.resources, *this, search.filter, probes, tops);
  } else {
    scan_tiles(search.resources, *this, search.filter, ListQueries(probes, lists().count()), tops);
  }
}

void PqSource::find_best(const CodeSearch& search, const UseHits& use) const {
  std::vector<TopK> tops = open_top_ks(search.queries, search.depth);
  scan(search, tops);
  for_each_best(search.resources, *this, search.filter, tops, search.depth,
                [&](int64_t i, auto& hits, Rescorer& rescorer) {
                  if (search.scored) rescorer.score(search.queries[i], hits);
                  use(i, hits);
                });
}

double PqSource::scan_cycles(double queries, double probes, double list_rows) const {
  const double all_rows = std::max<double>(lists().rows(), 1);
  const double scores = queries * std::min(all_rows, probes * list_rows);
  const double decoded = std::max(all_rows * -std::expm1(-scores / all_rows), 1.0);
  const double by_tiles = decoded * (decoding_cycles() + product_cycles(*this, scores / decoded)) +
                          queries * probes * dimension() * 3 / 2;
  return std::min(by_tiles, lut_cycles(*this, queries, queries * probes, scores));
}

uint64_t PqSource::bytes() const {
  return std::span(starts_).size_bytes() + sizeof(float) * (padded_.size() + transposed_.size());
}

}  // namespace gpuann::cpu
