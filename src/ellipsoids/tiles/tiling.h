// Images are cut into tiles, whose rays share one list of candidates.
#pragma once

#include "ellipsoids/problem.h"

namespace backlit::ellipsoids {

inline constexpr int kTileSize = 8;
inline constexpr int kTilePixels = kTileSize * kTileSize;

struct TilePlace {
  int64_t view, top, left;

  /// The ray of a pixel, counted by rows.
  template <class Real>
  [[nodiscard]] BACKLIT_HD Ray<Real> ray(const Rays<Real>& rays, int pixel) const {
    return rays.at(view, top + pixel / kTileSize, left + pixel % kTileSize);
  }
};

struct Tiling {
  int64_t across, down, count;

  template <class Real>
  Tiling(const Rays<Real>& rays, int64_t views)
      : across(divide_up(rays.width, kTileSize)),
        down(divide_up(rays.height, kTileSize)),
        count(views * down * across) {}

  [[nodiscard]] BACKLIT_HD TilePlace place(int64_t tile) const {
    const auto line = static_cast<uint32_t>(tile) / static_cast<uint32_t>(across);
    const uint32_t view = line / static_cast<uint32_t>(down);
    return {view, (line - view * down) * kTileSize, (tile - line * across) * kTileSize};
  }
};

/// A primitive's row below a distance before which no ray of the tile enters it. Sorting the bits
/// sorts by distance.
struct Candidate {
  uint64_t bits;

  static BACKLIT_HD Candidate of(uint32_t row, float nearest) {
    return {uint64_t{bit_cast<uint32_t>(nearest)} << 32 | row};
  }
  [[nodiscard]] BACKLIT_HD uint32_t row() const { return static_cast<uint32_t>(bits); }
  [[nodiscard]] BACKLIT_HD float nearest() const {
    return bit_cast<float>(static_cast<uint32_t>(bits >> 32));
  }
  BACKLIT_HD bool operator<(const Candidate& other) const { return bits < other.bits; }
};

class TileLists;

/// Consecutive candidates.
struct Run {
  uint32_t begin = 0, end = 0;
};

}  // namespace backlit::ellipsoids
