// Images are cut into tiles, whose rays share one list of candidates.
#pragma once

#include "ellipsoids/problem.h"
#include "tiles/tiling.h"

namespace backlit::ellipsoids {

inline constexpr int kTileSize = 8;
inline constexpr int kTilePixels = kTileSize * kTileSize;

using Tiling = tiles::Tiling<kTileSize>;
using tiles::Candidate;
using tiles::TileLists;
using tiles::TilePlace;

/// The ray of a tile's pixel, counted by rows.
template <class Real>
BACKLIT_HD Ray<Real> tile_ray(const Rays<Real>& rays, const TilePlace& tile, int pixel) {
  return rays.at(tile.view, tile.top + pixel / kTileSize, tile.left + pixel % kTileSize);
}

/// Several times the candidates that fitted scenes need.
template <class Real>
int64_t pool_capacity(const Scene<Real>& scene, const Tiling& tiling) {
  return min(16 * scene.rows() + 512 * tiling.count, scene.primitives * tiling.count);
}

/// Consecutive candidates.
struct Run {
  uint32_t begin = 0, end = 0;
};

}  // namespace backlit::ellipsoids
