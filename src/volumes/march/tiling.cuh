// Which thread takes which ray.
#pragma once

#include <utility>

#include "core/cuda/warp.cuh"
#include "volumes/march/ray.h"

namespace backlit::volumes {

/// Gives each thread a ray. A block's tile is 16 by 8 of them along the Z curve, so that every
/// aligned group of lanes is compact; in an image too thin for that, it is 128 in a row.
struct Tiling {
  /// On an H100, 32 and 64 were no quicker: neighbouring warps share voxels in the L1 cache.
  static constexpr int kThreads = 128;
  static constexpr int kWarps = kThreads / warp::kSize;

  int64_t height, width;
  bool flat;
  uint32_t tiles_across, tiles_per_view;
  int64_t blocks;

  template <class Real>
  explicit Tiling(const Rays<Real>& rays)
      : height(rays.height), width(rays.width), flat(min(height, width) < 4) {
    if (flat) width *= std::exchange(height, 1);
    const int64_t across = divide_up(width, flat ? kThreads : 16);
    tiles_across = static_cast<uint32_t>(across);
    tiles_per_view = static_cast<uint32_t>(across * divide_up(height, 8));
    blocks = rays.views * across * divide_up(height, 8);
  }

  /// The caller's number in its block. The shuffle shows the compiler that its lanes agree on it.
  static BACKLIT_DEVICE uint32_t warp() { return warp::read(threadIdx.x / warp::kSize, 0); }

  [[nodiscard]] BACKLIT_DEVICE int64_t view() const { return blockIdx.x / tiles_per_view; }

  /// Negative past the edge of the image.
  [[nodiscard]] BACKLIT_DEVICE int64_t ray() const {
    const uint32_t tile = blockIdx.x % tiles_per_view;
    const uint32_t t = threadIdx.x;
    const int64_t column = tile % tiles_across;
    const int64_t row = tile / tiles_across;
    const int64_t x = flat ? column * kThreads + t
                           : column * 16 + ((t & 1) | (t >> 1 & 2) | (t >> 2 & 4) | (t >> 3 & 8));
    const int64_t y = flat ? 0 : row * 8 + ((t >> 1 & 1) | (t >> 2 & 2) | (t >> 3 & 4));
    return x < width && y < height ? (view() * height + y) * width + x : -1;
  }
};

}  // namespace backlit::volumes
