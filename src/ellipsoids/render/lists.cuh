// Each tile's candidates, nearest first, in a pool whose size is fixed before their number is
// known. A tile that finds no room goes without a list, and its rays read the grid itself.
#pragma once

#include "core/cuda/launch.cuh"
#include "ellipsoids/render/grid.h"

namespace backlit::ellipsoids {

struct TileLists {
  struct alignas(16) Span {
    int64_t first, count;
  };

  Candidate* pool;
  Span* spans;
  uint64_t* demand;  ///< What all tiles together have asked of the pool.
  int64_t capacity;
  bool all_or_none;  ///< Which tiles miss out is a race, so in deterministic mode all do.

  [[nodiscard]] BACKLIT_DEVICE bool holds(const Span& span) const {
    return (all_or_none ? static_cast<int64_t>(*demand) : span.first + span.count) <= capacity;
  }
};

template <class Real>
TileLists list_tiles(Cuda& cuda, const Scene<Real>& scene, const TileGrid<Real>& grid);

}  // namespace backlit::ellipsoids
