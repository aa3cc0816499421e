// A block per tile gathers its neighbours from the grid, culls and bounds them, and sorts them: in
// shared memory if they fit, and else in the pool.
#include "core/cuda/warp.cuh"
#include "ellipsoids/render/lists.cuh"

namespace backlit::ellipsoids {
namespace {

constexpr int kThreads = 128;

/// Gives each thread that `wants` one a slot of its own.
BACKLIT_DEVICE uint32_t take_slot(uint32_t& taken, bool wants) {
  const uint32_t takers = warp::ballot(wants);
  const bool asks = warp::lane() == 0 && takers != 0;
  const uint32_t first = asks ? atomic_add(&taken, count_bits(takers)) : 0;
  return warp::read(first, 0) + count_bits(takers & warp::lanes_below());
}

/// Counts the members whose boxes overlap the tile's, and stores the first `room` of them.
template <class Real>
BACKLIT_DEVICE void gather(const TileGrid<Real>& grid, Candidate* list, uint32_t room,
                           uint32_t& count) {
  const int64_t view = grid.place(blockIdx.x).view;
  const ScreenBox box = grid.box_of(blockIdx.x);
  for (int index = warp::lane();; index += warp::kSize) {
    // Each lane looks up one run, and the block reads them as if they lay end to end.
    Run run;
    const bool exists = grid.members_near(view, box, index, run);
    const uint32_t reached = warp::prefix_sum(run.end - run.begin);
    const uint32_t total = warp::read(reached, warp::kSize - 1);
    for (uint32_t i = threadIdx.x; i - warp::lane() < total; i += kThreads) {
      int owner = 0;
      BACKLIT_UNROLL
      for (int step = warp::kSize / 2; step > 0; step /= 2) {
        if (warp::read(reached, owner + step - 1) <= i) owner += step;
      }
      const uint32_t member = i + warp::read(run.end - reached, owner);
      ScreenBox other;
      Candidate candidate{};
      if (i < total) {
        other = grid.boxes[member];
        candidate = grid.members[member];
      }
      const bool overlaps = i < total && other.overlaps(box);
      const uint32_t slot = take_slot(count, overlaps);
      if (overlaps && slot < room) list[slot] = candidate;
    }
    if (!warp::all(exists)) break;
  }
  __syncthreads();
}

/// A bitonic sort whose comparisons all face one way, so that it needs no padding.
BACKLIT_DEVICE void sort(Candidate* list, uint32_t count) {
  for (uint32_t half = 1; half < count; half *= 2) {
    for (uint32_t stride = half; stride > 0; stride /= 2) {
      const uint32_t flip = stride == half ? 2 * half - 1 : stride;
      for (uint32_t pair = threadIdx.x;; pair += kThreads) {
        const uint32_t i = 2 * pair - (pair & (stride - 1));
        if (i >= count) break;
        const uint32_t j = i ^ flip;
        if (j >= count) continue;
        const Candidate a = list[i];
        const Candidate b = list[j];
        if (b < a) {
          list[i] = b;
          list[j] = a;
        }
      }
      // Short strides stay within the 64 items of a warp.
      const uint32_t next = stride > 1 ? stride / 2 : 2 * half;
      if (max(stride, next) > warp::kSize) __syncthreads();
      else warp::sync();
    }
  }
  __syncthreads();
}

/// Bounds the gathered members, drops those that the beam misses, and sorts the rest.
template <class Real>
BACKLIT_DEVICE void refine(const TileGrid<Real>& grid, Candidate* list, uint32_t gathered,
                           uint32_t& kept) {
  const Beam<Real> beam = grid.tiles[blockIdx.x].beam;
  for (uint32_t i = threadIdx.x; i - threadIdx.x < gathered; i += kThreads) {
    const Candidate candidate =
        i < gathered ? grid.candidate(beam, list[i].row()) : Candidate::of(0, kInfinity<float>);
    __syncthreads();
    const uint32_t slot = take_slot(kept, is_finite(candidate.nearest()));
    if (is_finite(candidate.nearest())) list[slot] = candidate;
  }
  __syncthreads();
  sort(list, kept);
}

template <class Real>
__global__ __launch_bounds__(kThreads) void list_tile(const TileGrid<Real> grid,
                                                      const TileLists lists, uint32_t room) {
  __shared__ uint32_t gathered, regathered, kept;
  __shared__ int64_t first;
  auto* nearby = dynamic_shared<Candidate>();
  const auto claim = [&](uint32_t count) {
    if (threadIdx.x == 0) {
      first = count > 0 ? static_cast<int64_t>(atomic_add(lists.demand, count)) : 0;
    }
    __syncthreads();
    return first + count <= lists.capacity;
  };

  if (threadIdx.x == 0) gathered = regathered = kept = 0;
  __syncthreads();
  gather(grid, nearby, room, gathered);

  bool listed = false;
  if (gathered <= room) {
    refine(grid, nearby, gathered, kept);
    listed = claim(kept);
    for (uint32_t i = threadIdx.x; listed && i < kept; i += kThreads) {
      lists.pool[first + i] = nearby[i];
    }
  } else if (claim(gathered)) {
    listed = true;
    gather(grid, lists.pool + first, gathered, regathered);
    refine(grid, lists.pool + first, gathered, kept);
  }
  if (threadIdx.x == 0) lists.spans[blockIdx.x] = {first, listed ? kept : gathered};
}

}  // namespace

template <class Real>
TileLists list_tiles(Cuda& cuda, const Scene<Real>& scene, const TileGrid<Real>& grid) {
  // Several times what fitted scenes need. Only the part that is used is ever touched.
  const int64_t capacity =
      min(16 * scene.rows() + 512 * grid.tile_count, scene.primitives * grid.tile_count);
  const TileLists lists{cuda.scratch<Candidate>(capacity),
                        cuda.scratch<TileLists::Span>(grid.tile_count),
                        cuda.zeroed_scratch<uint64_t>(1), capacity, cuda.context().deterministic};
  // More room means fewer blocks at a time, so it is given only where lists will be long.
  const uint32_t room = scene.rows() > 16 * grid.tile_count ? 4096 : 2048;
  launch(cuda, list_tile<Real>, {grid.tile_count, kThreads, room * sizeof(Candidate)}, grid, lists,
         room);
  return lists;
}

template TileLists list_tiles(Cuda&, const Scene<float>&, const TileGrid<float>&);
template TileLists list_tiles(Cuda&, const Scene<double>&, const TileGrid<double>&);

}  // namespace backlit::ellipsoids
