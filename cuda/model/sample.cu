#include "cuda/model/sample.hpp"

#include <algorithm>
#include <optional>

#include "cuda/device/warp.cuh"
#include "cuda/model/codebook.hpp"
#include "cuda/model/list_chooser.hpp"
#include "cuda/model/prepare.hpp"
#include "cuda/runtime/launch.cuh"
#include "cuda/search/tuning.hpp"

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

// The points of each centre, summed as differences from it. In double the sums are nearly exact, so
// the order of the atomics does not show once they are rounded to float.
struct Totals {
  double* differences;        // as Centres::values
  double* squares;            // likewise
  unsigned long long* sizes;  // as Centres::sizes
  double* errors;             // likewise
};

struct ListLabels {
  Candidates chosen;
  __device__ uint32_t operator()(int /*m*/, int64_t point) const {
    return only_list(chosen, point);
  }
};

struct CodeLabels {
  const uint8_t* sub_codes;
  int64_t points;
  __device__ uint32_t operator()(int m, int64_t point) const {
    return sub_codes[m * points + point];
  }
};

// A thread for each component of each point.
template <class Labels>
__global__ void add_points(const float* points, int64_t count, CodeShape shape, int centre_count,
                           const float* centres, Labels labels, Totals totals) {
  const int64_t point = thread_item() / shape.dimension;
  if (point >= count) return;
  const int component = thread_item() - point * shape.dimension;
  const int m = ((component + 1) * shape.subquantizers - 1) / shape.dimension;
  const size_t centre = static_cast<size_t>(m) * centre_count + labels(m, point);
  const size_t at = centre * shape.width() + component - shape.start(m);
  const double difference = double{points[thread_item()]} - centres[at];
  atomicAdd(totals.differences + at, difference);
  atomicAdd(totals.squares + at, difference * difference);
  if (component == shape.start(m)) atomicAdd(totals.sizes + centre, 1ULL);
}

// A warp for each centre.
__global__ void move_centres(const float* centres, int64_t count, int width, Totals totals,
                             float* moved) {
  const int64_t centre = warp_item();
  if (centre >= count) return;
  const double size = max(totals.sizes[centre], 1ULL);
  double error = 0;
  for (int64_t at = centre * width + lane_id(); at < (centre + 1) * width; at += 32) {
    moved[at] = centres[at] + totals.differences[at] / size;
    error += totals.squares[at];
  }
  error = warp_sum(error);
  if (lane_id() == 0) totals.errors[centre] = error;
}

__global__ void subtract_centroids(float* points, int64_t count, int dimension,
                                   const float* centroids, Candidates chosen) {
  const int64_t point = warp_item();
  if (point >= count) return;
  const float* centroid = centroids + size_t{only_list(chosen, point)} * dimension;
  for (int i = lane_id(); i < dimension; i += 32) points[point * dimension + i] -= centroid[i];
}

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
    const auto add = [&, totals = totals](const float* values, int64_t first, int64_t count,
                                          auto labels) {
      launch(add_points<decltype(labels)>, thread_each(count * dimension_), workspace,
             points(first), count, centres.shape, centres.count, values, labels, totals);
    };
    const float* values = nullptr;
    if (centres.shape.subquantizers == 1) {
      values = set_centroids(workspace, centres.values);
      label_by_list(workspace, [&](int64_t first, int count, const Candidates& chosen) {
        add(values, first, count, ListLabels{chosen});
      });
    } else {
      values = set_codebook(workspace, centres);
      label_by_code(workspace, [&](int64_t first, int64_t count, const uint8_t* sub_codes) {
        add(values, first, count, CodeLabels{sub_codes, count});
      });
    }
    const int64_t count = int64_t{centres.shape.subquantizers} * centres.count;
    launch(move_centres, warp_each(count), workspace, values, count, centres.shape.width(), totals,
           moved);
    centres.sizes.resize(count);
    centres.errors.resize(count);
    workspace.copy(centres.values.data(), moved, centres.values.size() * sizeof(float));
    workspace.copy(centres.sizes.data(), totals.sizes, count * sizeof(int64_t));
    workspace.copy(centres.errors.data(), totals.errors, count * sizeof(double));
    workspace.finish();
  }

  void keep_residuals(int64_t count, std::span<const float> centroids, Call& call) override {
    Workspace workspace(gpu_, call);
    workspace.begin(Stage::train);
    count_ = count;
    const float* values = set_centroids(workspace, centroids);
    label_by_list(workspace, [&](int64_t first, int piece, const Candidates& chosen) {
      launch(subtract_centroids, warp_each(piece), workspace, points(first), piece, dimension_,
             values, chosen);
    });
    workspace.finish();
  }

 private:
  float* points(int64_t first) const { return points_.data<float>() + first * dimension_; }
  int64_t piece_limit() const { return tuning::rows_at_a_time(sizeof(float) * dimension_); }

  // Also gives room for the moved centres.
  std::pair<Totals, float*> clear_totals(const Workspace& workspace, const Centres& centres) {
    const size_t count = static_cast<size_t>(centres.shape.subquantizers) * centres.count;
    const auto divide = [&](Arena& arena) {
      const size_t values = centres.values.size();
      const Totals totals{arena.take<double>(values), arena.take<double>(values),
                          arena.take<unsigned long long>(count), arena.take<double>(count)};
      return std::pair{totals, arena.take<float>(values)};
    };
    Arena sizing;
    divide(sizing);
    if (totals_.bytes() < sizing.peak()) totals_ = Allocation(gpu_.heap(), sizing.peak());
    workspace.zero(totals_.data(), sizing.peak());
    Arena arena(totals_.data(), nullptr);
    return divide(arena);
  }

  const float* set_centroids(const Workspace& workspace, std::span<const float> values) {
    const int count = values.size() / dimension_;
    if (!centroids_ || centroids_->view().count != count)
      centroids_.emplace(workspace, count, dimension_);
    centroids_->assign(workspace, values);
    return centroids_->view().values;
  }

  const float* set_codebook(const Workspace& workspace, const Centres& centres) {
    if (!codebook_ || codebook_->view().count != centres.count ||
        codebook_->view().shape.subquantizers != centres.shape.subquantizers) {
      codebook_.emplace(workspace, centres.shape, centres.count);
    }
    codebook_->assign(workspace, centres.values);
    return codebook_->view().words;
  }

  // Each calls use(first point, count, labels) for one piece of the points after another.
  template <class Use>
  void label_by_list(Workspace& workspace, Use use) const {
    const CentroidView& centroids = centroids_->view();
    const auto divide = [&](Arena& arena, int64_t most) {
      const Candidates chosen(arena, most, 1);
      return std::pair{chosen, ListChooser(arena, gpu_, centroids, most, 1)};
    };
    const auto [most, scratch] =
        workspace.divide_in_pieces(std::min(count_, piece_limit()), divide);
    const auto& [chosen, chooser] = scratch;
    for (int64_t first = 0; first < count_; first += most) {
      const int count = std::min(most, count_ - first);
      chooser.choose(workspace, centroids, {points(first), dimension_, false}, count, nullptr,
                     nullptr, chosen);
      use(first, count, chosen);
      workspace.checkpoint();
    }
  }

  template <class Use>
  void label_by_code(Workspace& workspace, Use use) const {
    const auto divide = [&](Arena& arena, int64_t most) {
      return arena.take<uint8_t>(most * codebook_->view().shape.subquantizers);
    };
    const auto [most, sub_codes] =
        workspace.divide_in_pieces(std::min(count_, piece_limit()), divide);
    for (int64_t first = 0; first < count_; first += most) {
      const int64_t count = std::min(most, count_ - first);
      find_codewords(workspace, codebook_->view(), {points(first), count}, sub_codes);
      use(first, count, sub_codes);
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

}  // namespace gpuann::cuda
