// A block per tile gathers its neighbours from the grid, culls and bounds them, and sorts them: in
// shared memory if they fit, and else in the pool.
#include "core/cuda/block.cuh"
#include "ellipsoids/render/grid.h"
#include "tiles/lists.cuh"

namespace backlit::ellipsoids {
namespace {

/// Counts what a block's threads append to a list. One warp needs no atomics, and keeps the order.
template <int Threads>
struct Counter {
  uint32_t& shared;
  uint32_t own = 0;

  BACKLIT_DEVICE uint32_t take_slot(bool wants) {
    return Threads == warp::kSize ? warp::take_slot(own, wants) : block::take_slot(shared, wants);
  }

  /// It is a barrier.
  BACKLIT_DEVICE uint32_t total() const {
    __syncthreads();
    return Threads == warp::kSize ? own : shared;
  }
};

/// Counts the binned primitives whose boxes overlap the tile's, and stores the places of the first
/// `room` of them.
template <class Real, int Threads>
BACKLIT_DEVICE uint32_t gather(const TileGrid<Real>& grid, Candidate* list, uint32_t room,
                               Counter<Threads> counter) {
  const int64_t view = grid.tiling.place(blockIdx.x).view;
  const ScreenBox box = grid.box_of(blockIdx.x);
  for (int index = warp::lane();; index += warp::kSize) {
    // Each lane looks up one run.
    Run own;
    const bool exists = grid.binned_near(view, box, index, own);
    for (uint32_t lanes = warp::ballot(own.begin < own.end); lanes != 0; lanes &= lanes - 1) {
      const Run run = warp::read(own, lowest_bit(lanes));
      constexpr int kAtOnce = 2;
      for (uint32_t i = run.begin + threadIdx.x; i - warp::lane() < run.end;) {
        ScreenBox others[kAtOnce];
        BACKLIT_UNROLL
        for (int j = 0; j < kAtOnce; ++j) others[j] = grid.boxes[min(i + j * Threads, run.end - 1)];
        BACKLIT_UNROLL
        for (int j = 0; j < kAtOnce; ++j, i += Threads) {
          const bool overlaps = (i < run.end) & others[j].overlaps(box);
          const uint32_t slot = counter.take_slot(overlaps);
          if (overlaps && slot < room) list[slot] = Candidate::of(i, 0);
        }
      }
    }
    if (!warp::all(exists)) return counter.total();
  }
}

/// Bounds the gathered primitives, and counts those that are left inside the frustum.
template <class Real, int Threads>
BACKLIT_DEVICE uint32_t refine(const TileGrid<Real>& grid, Candidate* list, uint32_t gathered,
                               Counter<Threads> counter) {
  const TileFrustum<Real> frustum = grid.tiles[blockIdx.x].frustum;
  for (uint32_t i = threadIdx.x; i - threadIdx.x < gathered; i += Threads) {
    const Candidate candidate = i < gathered
                                    ? grid.candidate(frustum, grid.binned[list[i].row()].row())
                                    : Candidate::of(0, kInfinity<float>);
    __syncthreads();
    const uint32_t slot = counter.take_slot(is_finite(candidate.nearest()));
    if (is_finite(candidate.nearest())) list[slot] = candidate;
  }
  return counter.total();
}

template <class Real, int Threads, uint32_t Room>
__global__ __launch_bounds__(Threads) void list_tile(const TileGrid<Real> grid,
                                                     const TileLists lists) {
  __shared__ uint32_t counts[3];
  __shared__ Candidate nearby[Room];
  if (threadIdx.x < 3) counts[threadIdx.x] = 0;
  __syncthreads();
  const uint32_t gathered = gather(grid, nearby, Room, Counter<Threads>{counts[0]});

  if (gathered <= Room) {
    const uint32_t kept = refine(grid, nearby, gathered, Counter<Threads>{counts[1]});
    if constexpr (Threads == warp::kSize)
      return lists.sort_and_store<Room>(blockIdx.x, nearby, kept);
    block::sort(nearby, kept);
    lists.store(blockIdx.x, nearby, kept);
  } else if (Candidate* list = lists.claim(blockIdx.x, gathered)) {
    gather(grid, list, gathered, Counter<Threads>{counts[1]});
    const uint32_t kept = refine(grid, list, gathered, Counter<Threads>{counts[2]});
    block::sort(list, kept);
    if (threadIdx.x == 0) lists.span(blockIdx.x).count = kept;
  }
}

}  // namespace

template <class Real>
void list_tiles(Cuda& cuda, const Scene<Real>& scene, const TileGrid<Real>& grid,
                const TileLists& lists) {
  // Where lists will be short, a warp wastes fewer lanes, and sorts in its registers.
  const int64_t tiles = grid.tiling.count;
  if (scene.rows() > 16 * tiles)
    launch(cuda, list_tile<Real, 128, 2048>, {tiles, 128}, grid, lists);
  else launch(cuda, list_tile<Real, warp::kSize, 768>, {tiles, warp::kSize}, grid, lists);
}

template void list_tiles(Cuda&, const Scene<float>&, const TileGrid<float>&, const TileLists&);
template void list_tiles(Cuda&, const Scene<double>&, const TileGrid<double>&, const TileLists&);

}  // namespace backlit::ellipsoids
