// What an index needs of a kind of code before it has a trained Codec: its defaults, its training,
// and its part of a file. Each kind implements this in a folder of its own, and codec_kind_of() in
// src/index/settings.cpp chooses among them.
#pragma once

#include <cstdint>
#include <memory>

#include "gpuann.h"
#include "src/base/stream.hpp"
#include "src/ivf/training.hpp"

namespace gpuann {

// The caller's options, with their defaults resolved. Those that training chooses are 0 until then.
struct Settings : gpuann_index_options {
  // A bit for each option that training chose and will choose again; see src/index/settings.cpp.
  uint64_t chosen = 0;
};

// On the high side.
struct CodecMemory {
  uint64_t training = 0;    // beside the sample and the lists' k-means
  uint64_t transforms = 0;  // that training may put before the lists
};

// It has no state. `dimension` is that of the vectors that are encoded.
class CodecKind {
 public:
  // Resolves those of its own options that are 0.
  virtual void fill_defaults(int32_t dimension, Settings& settings) const = 0;

  // Resolves those that were left to training.
  virtual void note_choices(const Codec& /*trained*/, Settings& /*settings*/) const {}

  virtual int32_t code_bytes(const Settings& settings) const = 0;  // 0 if training chooses it
  virtual int64_t min_training_rows(const Settings& settings) const = 0;

  // Refuses too few rows, with a message that `rows_are` starts, or too few components.
  virtual void check_trainable(int32_t dimension, const Settings& settings, const char* rows_are,
                               int64_t rows) const = 0;

  // It knows its sizes, and has no tables.
  virtual std::unique_ptr<Codec> untrained(int32_t dimension, const Settings& settings) const = 0;
  virtual CodecMemory estimate(const TrainParams& params, const Settings& settings,
                               int64_t points) const = 0;

  // Learns to code the sample's residuals from `ivf`. It may put a rotation before the lists, and
  // then rotates their centroids.
  virtual std::unique_ptr<Codec> train(Context& context, const TrainParams& params,
                                       const Settings& settings, TrainingSample sample, Ivf& ivf,
                                       Call& call) const = 0;

  // For a native file: the first throws GPUANN_CORRUPT_DATA unless the saved settings suit the
  // dimension, and the second then reads what Codec::write() wrote.
  virtual void check_saved(int32_t dimension, const Settings& settings) const = 0;
  virtual std::unique_ptr<Codec> read(Reader& in, int32_t dimension,
                                      const Settings& settings) const = 0;

 protected:
  ~CodecKind() = default;  // trivial, so that a kind can be a constant
};

}  // namespace gpuann
