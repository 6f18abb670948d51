// An index's Model on the GPU: its transforms, lists and codec, and the way of a row through them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "cuda/codec/codec.hpp"
#include "cuda/ivf/centroids.hpp"
#include "cuda/ivf/nearest_lists.hpp"
#include "cuda/ivf/second_lists.hpp"
#include "cuda/model/preprocess.hpp"
#include "src/backend/backend.hpp"
#include "src/backend/blind_spots.hpp"

namespace gpuann::cuda {

struct GpuModel {
  GpuModel(const Workspace& workspace, const Model& model, const StoreOptions& options);

  size_t bytes() const;

  // Both need only the model's shapes. The first is on the high side.
  static size_t estimate(const Model& model);
  static PageLayout page_layout(const Model& model, const StoreOptions& options);

  const Model& host;
  Transforms to_stored;  // Model::transforms
  Transforms to_coded;   // Ivf::transforms

  // A flat index has neither.
  std::optional<GpuIvf> ivf;
  std::unique_ptr<GpuCodec> codec;

  // Of its BlindSpots, if vectors are stored. The last is kept if the rule heeds lengths.
  BlindSpots::Rule blind_rule;
  Allocation blind_spots;
  Allocation longest_square;
};

// From the caller's vectors to the space where a model stores them, and to that where it encodes
// them, up to `most` rows at a time.
class RowPreparer {
 public:
  struct Prepared {
    const float* stored;
    const float* coded;
    const float* lengths;  // for an optimistic Ivf, whose transforms only rotate; or null
  };

  RowPreparer(Arena& arena, const GpuModel& model, const Rows& like, Location location,
              size_t most);

  Prepared prepare(const Workspace& workspace, const Rows& rows) const;
  const RowConverter& converter() const { return converter_; }

 private:
  const GpuModel* model_;
  RowConverter converter_;
  Transforms::Scratch to_stored_;
  Transforms::Scratch to_coded_;
};

// From the caller's vectors to EncodedRows.
class Encoder {
 public:
  // In scratch memory. A flat index has no codes.
  struct Encoded {
    const uint8_t* codes;
    const uint8_t* vectors;
  };

  // Takes scratch for up to `most` rows.
  Encoder(Arena& arena, const Gpu& gpu, const GpuModel& model, const Rows& like, Location location,
          size_t most);

  // Queues the work, which fills lists[row][copy] unless the index is flat.
  // Bad rows are encoded as zeros, until require_good() refuses them.
  Encoded encode(Workspace& workspace, const Rows& rows, uint32_t* lists) const;
  void require_good(Workspace& workspace, const Rows& rows) const {
    preparer_.converter().require_good(workspace, rows);
  }

 private:
  const GpuModel* model_;
  RowPreparer preparer_;
  uint8_t* packed_vectors_ = nullptr;
  std::optional<Assigner> assigner_;
  std::optional<SecondLists> second_lists_;
  uint8_t* codec_scratch_ = nullptr;
  uint8_t* codes_ = nullptr;
  uint8_t* copies_ = nullptr;  // [copy][row], before two are joined
};

}  // namespace gpuann::cuda
