// A block per tile gathers its neighbours from the grid, culls and bounds them, and sorts them: in
// shared memory if they fit, and else in the pool.
#include "core/cuda/block.cuh"
#include "ellipsoids/render/grid.h"
#include "tiles/lists.cuh"

namespace backlit::ellipsoids {
namespace {

constexpr int kMostThreads = 128;

/// Counts the binned primitives whose boxes overlap the tile's, and stores the first `room` of
/// them.
template <class Real>
BACKLIT_DEVICE void gather(const TileGrid<Real>& grid, Candidate* list, uint32_t room,
                           uint32_t& count) {
  const int64_t view = grid.tiling.place(blockIdx.x).view;
  const ScreenBox box = grid.box_of(blockIdx.x);
  for (int index = warp::lane();; index += warp::kSize) {
    // Each lane looks up one run, and the block reads them as if they lay end to end.
    Run run;
    const bool exists = grid.binned_near(view, box, index, run);
    const uint32_t reached = warp::prefix_sum(run.end - run.begin);
    const uint32_t total = warp::read(reached, warp::kSize - 1);
    for (uint32_t i = threadIdx.x; i - warp::lane() < total; i += blockDim.x) {
      int owner = 0;
      BACKLIT_UNROLL
      for (int step = warp::kSize / 2; step > 0; step /= 2) {
        if (warp::read(reached, owner + step - 1) <= i) owner += step;
      }
      const uint32_t place = i + warp::read(run.end - reached, owner);
      ScreenBox other;
      Candidate candidate{};
      if (i < total) {
        other = grid.boxes[place];
        candidate = grid.binned[place];
      }
      const bool overlaps = i < total && other.overlaps(box);
      const uint32_t slot = block::take_slot(count, overlaps);
      if (overlaps && slot < room) list[slot] = candidate;
    }
    if (!warp::all(exists)) break;
  }
  __syncthreads();
}

/// Bounds the gathered primitives, culls those outside the frustum, and sorts the rest.
template <class Real>
BACKLIT_DEVICE void refine(const TileGrid<Real>& grid, Candidate* list, uint32_t gathered,
                           uint32_t& kept) {
  const TileFrustum<Real> frustum = grid.tiles[blockIdx.x].frustum;
  for (uint32_t i = threadIdx.x; i - threadIdx.x < gathered; i += blockDim.x) {
    const Candidate candidate =
        i < gathered ? grid.candidate(frustum, list[i].row()) : Candidate::of(0, kInfinity<float>);
    __syncthreads();
    const uint32_t slot = block::take_slot(kept, is_finite(candidate.nearest()));
    if (is_finite(candidate.nearest())) list[slot] = candidate;
  }
  __syncthreads();
  block::sort(list, kept);
}

template <class Real>
__global__ __launch_bounds__(kMostThreads) void list_tile(const TileGrid<Real> grid,
                                                          const TileLists lists, uint32_t room) {
  __shared__ uint32_t gathered, regathered, kept;
  auto* nearby = dynamic_shared<Candidate>();
  if (threadIdx.x == 0) gathered = regathered = kept = 0;
  __syncthreads();
  gather(grid, nearby, room, gathered);

  if (gathered <= room) {
    refine(grid, nearby, gathered, kept);
    lists.store(nearby, kept);
  } else if (Candidate* list = lists.claim(gathered)) {
    gather(grid, list, gathered, regathered);
    refine(grid, list, gathered, kept);
    if (threadIdx.x == 0) lists.span(blockIdx.x).count = kept;
  }
}

}  // namespace

template <class Real>
void list_tiles(Cuda& cuda, const Scene<Real>& scene, const TileGrid<Real>& grid,
                const TileLists& lists) {
  // Where lists will be short, small blocks waste fewer lanes and more of them fit at a time.
  const int threads = scene.rows() > 16 * grid.tiling.count ? kMostThreads : warp::kSize;
  const uint32_t room = threads == kMostThreads ? 2048 : 768;
  launch(cuda, list_tile<Real>, {grid.tiling.count, threads, room * sizeof(Candidate)}, grid, lists,
         room);
}

template void list_tiles(Cuda&, const Scene<float>&, const TileGrid<float>&, const TileLists&);
template void list_tiles(Cuda&, const Scene<double>&, const TileGrid<double>&, const TileLists&);

}  // namespace backlit::ellipsoids
