#include "cuda/model/kmeans.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "cuda/codec/pq/codebook.hpp"
#include "cuda/device/score.cuh"
#include "cuda/device/warp.cuh"
#include "cuda/ivf/nearest_lists.hpp"
#include "cuda/model/preprocess.hpp"
#include "cuda/runtime/launch.cuh"
#include "cuda/tuning.hpp"

namespace gpuann::cuda {
namespace {

// Copies those of the chosen rows that are in this piece of the input.
__global__ void gather_chosen(const float* piece, int64_t first, int64_t count, int dimension,
                              const int64_t* chosen, int64_t chosen_count, float* points) {
  const int64_t mine = thread_item();
  const int64_t row = mine < chosen_count ? chosen[mine] - first : -1;
  for (unsigned lanes = __ballot_sync(kAllLanes, row >= 0 && row < count); lanes != 0;
       lanes &= lanes - 1) {
    const int lane = __ffs(lanes) - 1;
    const float* from = piece + __shfl_sync(kAllLanes, row, lane) * dimension;
    float* to = points + (mine - lane_id() + lane) * dimension;
    for (int i = lane_id(); i < dimension; i += 32) to[i] = from[i];
  }
}

// A warp for each point.
__global__ void add_to_lists(const float* points, int64_t count, const float* centres,
                             const uint32_t* lists, const ClusterSums totals) {
  const int64_t point = warp_item();
  if (point >= count) return;
  const size_t list = lists[point];
  double error = 0;
#pragma unroll 4
  for (int i = lane_id(); i < totals.width; i += 32) {
    const double difference =
        double{__ldg(points + point * totals.width + i)} - __ldg(centres + list * totals.width + i);
    atomicAdd(totals.of(list) + i, difference);
    error += difference * difference;
  }
  error = warp_sum(error);
  if (lane_id() < ClusterSums::kExtraSums)
    atomicAdd(totals.of(list) + totals.width + lane_id(), lane_id() == 0 ? error : 1);
}

// What a step gives back, laid out as in Centres.
struct Moved {
  float* values;
  int64_t* sizes;
  double* errors;
};

// A thread for each component of each centre.
__global__ void move_centres(const float* centres, int64_t count, const ClusterSums totals,
                             const Moved moved) {
  const int64_t centre = thread_item() / totals.width;
  const int i = thread_item() % totals.width;
  if (centre >= count) return;
  const double* const sums = totals.of(centre);
  const double size = sums[totals.width + 1];
  moved.values[thread_item()] = centres[thread_item()] + sums[i] / fmax(size, 1.0);
  if (i == 0) moved.errors[centre] = sums[totals.width], moved.sizes[centre] = size;
}

__global__ void subtract_centroids(float* points, int64_t count, int dimension,
                                   const float* centroids, const uint32_t* lists) {
  const int64_t point = warp_item();
  if (point >= count) return;
  const float* centroid = centroids + size_t{lists[point]} * dimension;
  for (int i = lane_id(); i < dimension; i += 32) points[point * dimension + i] -= centroid[i];
}

// A warp for each point.
__global__ void write_nearest(const float* points, int64_t count, const CentroidView centroids,
                              const uint32_t* lists, float factor, const Results nearest) {
  const int64_t point = warp_item();
  if (point >= count) return;
  const int dimension = centroids.dimension;
  const float score = exact_score(points + point * dimension,
                                  FloatVector(centroids.values + size_t{lists[point]} * dimension),
                                  dimension, false);
  if (lane_id() != 0) return;
  nearest.ids[point] = lists[point];
  nearest.distances[point] = factor * score;
}

struct Labeller {
  RowConverter converter;
  Assigner assigner;
  Staged<int64_t> labels;
  Staged<float> distances;
};

class GpuSample final : public Sample {
 public:
  GpuSample(Gpu& gpu, int64_t count, int dimension)
      : gpu_(gpu),
        count_(count),
        dimension_(dimension),
        points_(gpu.heap(), sizeof(float) * count * dimension) {}

  void gather(const Rows& rows, bool normalise, std::span<const int64_t> chosen, Call& call) {
    const Allocation numbers(gpu_.heap(), chosen.size_bytes());
    Workspace workspace(gpu_, call);
    workspace.copy(numbers.data(), chosen.data(), chosen.size_bytes());
    const Location location = workspace.locate(rows.data);
    const auto divide = [&](Arena& arena, int64_t most) {
      return RowConverter(arena, rows, location, most);
    };
    const auto [most, converter] =
        workspace.divide_in_pieces(std::min(rows.count, piece_limit()), divide);
    for (int64_t first = 0; first < rows.count; first += most) {
      const Rows piece = rows.slice(first, std::min(most, rows.count - first));
      workspace.begin(Stage::transfer);
      const float* floats = converter.convert(workspace, piece, normalise);
      launch(gather_chosen, thread_each(count_), workspace, floats, first, piece.count, dimension_,
             numbers.data<const int64_t>(), count_, points(0));
      converter.require_good(workspace, piece);
      workspace.checkpoint();
    }
  }

  void read(std::span<float> out, Call& call) override {
    Workspace workspace(gpu_, call);
    workspace.copy(out.data(), points(0), out.size_bytes());
    workspace.finish();
  }

  void improve(Centres& centres, Call& call) override {
    Workspace workspace(gpu_, call);
    workspace.begin(Stage::train);
    const auto [totals, moved] = clear_totals(workspace, centres);
    const float* values = centres.shape.subquantizers == 1
                              ? add_by_list(workspace, centres, totals)
                              : add_by_code(workspace, centres, totals);
    const int64_t count = int64_t{centres.shape.subquantizers} * centres.count;
    launch(move_centres, thread_each(centres.values.size()), workspace, values, count, totals,
           moved);
    centres.sizes.resize(count);
    centres.errors.resize(count);
    workspace.copy(centres.values.data(), moved.values, centres.values.size() * sizeof(float));
    workspace.copy(centres.sizes.data(), moved.sizes, count * sizeof(int64_t));
    workspace.copy(centres.errors.data(), moved.errors, count * sizeof(double));
    workspace.finish();
  }

  void keep_residuals(int64_t count, std::span<const float> centroids, Call& call) override {
    Workspace workspace(gpu_, call);
    workspace.begin(Stage::train);
    count_ = count;
    const float* values = set_centroids(workspace, centroids);
    label_by_list(workspace, count_, [&](int64_t first, int piece, const uint32_t* lists) {
      launch(subtract_centroids, warp_each(piece), workspace, points(first), piece, dimension_,
             values, lists);
    });
    workspace.finish();
  }

 private:
  float* points(int64_t first) const { return points_.data<float>() + first * dimension_; }
  int64_t used_points(const Centres& centres) const {
    return std::min(count_, centres.most_points);
  }
  int64_t piece_limit() const { return tuning::rows_at_a_time(sizeof(float) * dimension_); }

  // Codebooks grow from step to step, so they get the most room that they can need at once.
  std::pair<ClusterSums, Moved> clear_totals(const Workspace& workspace, const Centres& centres) {
    const int width = centres.shape.width();
    const size_t count = static_cast<size_t>(centres.shape.subquantizers) *
                         (centres.shape.subquantizers > 1 ? kMostCodewords : centres.count);
    const size_t sums = count * (width + ClusterSums::kExtraSums);
    const auto divide = [&](Arena& arena) {
      const ClusterSums totals{arena.take<double>(sums), width};
      return std::pair{totals, Moved{arena.take<float>(count * width), arena.take<int64_t>(count),
                                     arena.take<double>(count)}};
    };
    Arena sizing;
    divide(sizing);
    if (totals_.bytes() < sizing.peak()) totals_ = Allocation(gpu_.heap(), sizing.peak());
    workspace.zero(totals_.data(), sums * sizeof(double));
    Arena arena(totals_.data(), nullptr);
    return divide(arena);
  }

  // Both add each point to its nearest centre's totals, and give the centres on the GPU.
  const float* add_by_list(Workspace& workspace, const Centres& centres,
                           const ClusterSums& totals) {
    const float* values = set_centroids(workspace, centres.values);
    label_by_list(workspace, used_points(centres),
                  [&](int64_t first, int count, const uint32_t* lists) {
                    launch(add_to_lists, warp_each(count), workspace, points(first), count, values,
                           lists, totals);
                  });
    return values;
  }

  const float* add_by_code(Workspace& workspace, const Centres& centres,
                           const ClusterSums& totals) {
    const int subquantizers = centres.shape.subquantizers;
    if (!codebook_ || codebook_->view().shape.subquantizers != subquantizers)
      codebook_.emplace(workspace, PqShape(dimension_, subquantizers, 0), kMostCodewords);
    codebook_->assign(workspace, centres.values);
    const CodebookView& codebook = codebook_->view();

    const auto divide = [&](Arena& arena, int64_t most) {
      return arena.take<uint8_t>(most * subquantizers);
    };
    const auto [most, sub_codes] =
        workspace.divide_in_pieces(std::min(count_, piece_limit()), divide);
    for (int64_t first = 0; first < used_points(centres); first += most) {
      const int64_t count = std::min(most, used_points(centres) - first);
      find_codewords(workspace, codebook, {points(first), count}, sub_codes);
      add_to_codewords(workspace, codebook, points(first), count, sub_codes, totals);
      workspace.checkpoint();
    }
    return codebook.words;
  }

  const float* set_centroids(const Workspace& workspace, std::span<const float> values) {
    const int count = values.size() / dimension_;
    if (!centroids_ || centroids_->view().count != count)
      centroids_.emplace(workspace, count, dimension_);
    centroids_->assign(workspace, values);
    return centroids_->view().values;
  }

  // Calls use(first point, count, lists) for one piece of the first `total` points after another.
  template <class Use>
  void label_by_list(Workspace& workspace, int64_t total, Use use) const {
    const CentroidView& centroids = centroids_->view();
    const auto divide = [&](Arena& arena, int64_t most) {
      return Assigner(arena, gpu_, centroids, most);
    };
    const auto [most, assigner] =
        workspace.divide_in_pieces(std::min(count_, piece_limit()), divide);

    for (int64_t first = 0; first < total; first += most) {
      const int count = std::min(most, total - first);
      use(first, count, assigner.assign(workspace, centroids, points(first), count));
      workspace.checkpoint();
    }
  }

  Gpu& gpu_;
  int64_t count_;
  int dimension_;
  Allocation points_;
  // Kept from one step to the next.
  Allocation totals_;
  std::optional<Centroids> centroids_;
  std::optional<Codebook> codebook_;
};

}  // namespace

std::unique_ptr<Sample> take_sample(Gpu& gpu, const Rows& rows, bool normalise,
                                    std::span<const int64_t> chosen, Call& call) {
  auto sample = std::make_unique<GpuSample>(gpu, chosen.size(), rows.dimension);
  sample->gather(rows, normalise, chosen, call);
  return sample;
}

void assign_rows(Gpu& gpu, const Rows& rows, Metric metric, std::span<const float> centroids,
                 const Results& nearest, Call& call) {
  std::optional<Centroids> held;  // before the workspace, which must end first
  Workspace workspace(gpu, call);
  held.emplace(workspace, centroids.size() / rows.dimension, rows.dimension);
  held->assign(workspace, centroids);
  const Location of_rows = workspace.locate(rows.data);
  const Location of_labels = workspace.locate(nearest.ids);
  const Location of_distances = workspace.locate(nearest.distances);
  const auto divided = workspace.divide_in_pieces(
      std::min(rows.count, tuning::rows_at_a_time(sizeof(float) * rows.dimension)),
      [&](Arena& arena, int64_t most) {
        return Labeller{{arena, rows, of_rows, static_cast<size_t>(most)},
                        {arena, gpu, held->view(), most},
                        {arena, of_labels, static_cast<size_t>(most)},
                        {arena, of_distances, static_cast<size_t>(most)}};
      });
  const Labeller& room = divided.second;
  for_each_piece(rows.count, divided.first, [&](Piece piece) {
    workspace.checkpoint();
    workspace.begin(Stage::coarse);
    const Results to = nearest.from(piece.start);
    const float* points = room.converter.convert(workspace, rows.slice(piece.start, piece.count),
                                                 traits_of(metric).normalises);
    const uint32_t* lists = room.assigner.assign(workspace, held->view(), points, piece.count);
    launch(write_nearest, warp_each(piece.count), workspace, points, piece.count, held->view(),
           lists, traits_of(metric).distance_factor,
           Results{1, room.labels.target(to.ids), room.distances.target(to.distances)});
    workspace.wait();
    room.labels.deliver(workspace, to.ids, piece.count);
    room.distances.deliver(workspace, to.distances, piece.count);
    workspace.finish();
  });
}

}  // namespace gpuann::cuda
