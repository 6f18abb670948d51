// The coarse quantizer of an inverted file (IVF). k-means cuts the space into cells, each with a
// centroid and a list of the rows that fall in it; a search then scans only the lists of the
// centroids nearest to its query. Faiss calls the number of lists nlist, and the number that are
// scanned, our probes, nprobe. Sivic and Zisserman, "Video Google: a text retrieval approach to
// object matching in videos", 2003; Jegou, Douze and Schmid, "Product quantization for nearest
// neighbor search", 2011.
#pragma once

#include <cstdint>
#include <memory>

#include "src/base/random.hpp"
#include "src/context/context.hpp"

namespace gpuann {

int32_t default_lists(int64_t expected_rows, int64_t training_rows);
int32_t default_probes(int32_t lists);

struct TrainParams {
  int32_t dimension = 0;
  Metric metric = Metric::l2;
  int32_t lists = 0;
  uint64_t seed = 0;
  int64_t expected_rows = 0;  // of the index, which may be many more than are given to training
};

// For any k-means of this training: how many points it needs, and its KmeansParams::least_gain.
int64_t points_per_centre(const TrainParams& params);
double least_gain(const TrainParams& params);

// How many of `rows` training uses.
int64_t sample_size(const TrainParams& params, int64_t rows);

// What the lists are trained on, and then the code.
struct TrainingSample {
  std::unique_ptr<Sample> points;  // in random order
  int64_t count;
  Random random;  // for all that training draws afterwards
};

// These refuse the first bad row.
TrainingSample draw_rows(Context& context, const Rows& rows, int64_t count, Metric metric,
                         uint64_t seed, Call& call);
TrainingSample draw_sample(Context& context, const Rows& rows, const TrainParams& params,
                           Call& call);

// It has no centroids.
Ivf untrained_ivf(const TrainParams& params);

// There must be a point for each list.
Ivf train_ivf(TrainingSample& sample, const TrainParams& params, Call& call);

// The memory that this takes on the device beside the scratch, on the high side.
uint64_t ivf_training_bytes(const TrainParams& params, int64_t points);

}  // namespace gpuann
