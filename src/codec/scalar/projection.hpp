// The two steps that make the projection of a scalar code.
//
// Only the spaces that the leading principal axes span matter, and not the axes themselves. So they
// are found by a few steps of orthogonal iteration, which are all matrix products: Halko,
// Martinsson and Tropp, "Finding structure with randomness", 2011. The rotation is a walk of random
// rotations of pairs: Jain, Pillai, Sah, Sawhney and Smith, "Fast and memory-optimal dimension
// reduction using Kac's walk", 2022.
#pragma once

#include <cstdint>
#include <span>

#include "src/base/matrix.hpp"
#include "src/base/random.hpp"

namespace gpuann {

// `count` orthonormal rows. However many of the first are taken, they hold about as much of the
// residuals' variance as so many can. The residuals' largest components must be about 1, and it
// scales them further.
OwnedMatrix leading_axes(const MatrixAlgebra& algebra, std::span<float> residuals,
                         int32_t dimension, int32_t count, Random& random);

// The most memory that this takes.
uint64_t leading_axes_bytes(int64_t points, int32_t dimension, int32_t count);

// Mixes orthonormal rows into others that span the same space.
void rotate_at_random(const MatrixAlgebra& algebra, std::span<float> axes, int32_t dimension,
                      Random& random);

}  // namespace gpuann
