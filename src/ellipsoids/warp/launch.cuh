// Integrates the rays of tiles over their lists: a lane per ray and a block per warp. The warps are
// persistent, and take warp tiles from a counter, so that there is only one hit cache for each.
#pragma once

#include "ellipsoids/gradients.h"
#include "ellipsoids/warp/hit_cache.cuh"

namespace backlit::ellipsoids {

inline constexpr int kWarpsPerTile = kTilePixels / warp::kSize;

template <class Real, class Problem, class Primitives>
struct WarpMemory {
  /// A deeper queue is sorted less often, but leaves room for fewer warps. The adjoint is short of
  /// registers before that. Chosen by benchmarks/ellipsoids.py on a fitted scene.
  using Queue = WarpEventQueue<Real, sizeof(Real) == 8 ? 32 : Problem::kIsAdjoint ? 56 : 40>;

  typename Queue::Storage events;
  typename WarpTileSource<Real, Primitives>::Memory stage;
};

/// As many as the shared memory of an H100's multiprocessor holds; each block takes 1 KiB more.
template <class Memory>
inline constexpr int kWarpsPerMultiprocessor = 228 * 1024 / (sizeof(Memory) + 1024);

/// With `kFastPath`, the compiler may take it that `problem.is_fast_path()`.
template <class Moments, bool kFastPath, class Real, class Problem, class Primitives>
__global__ __launch_bounds__(
    warp::kSize,
    (kWarpsPerMultiprocessor<WarpMemory<
         Real, Problem, Primitives>>)) void integrate_warp_tiles(const Problem given,
                                                                 const Primitives primitives,
                                                                 const Tiling tiling,
                                                                 const TileLists lists,
                                                                 HitCache<Real>* caches,
                                                                 uint32_t* next_warp_tile) {
  using Memory = WarpMemory<Real, Problem, Primitives>;
  __shared__ Memory memory;
  const Problem problem = kFastPath ? given.as_fast_path() : given;
  for (;;) {
    const uint32_t warp_tile = warp::read(warp::lane() == 0 ? atomic_add(next_warp_tile, 1) : 0, 0);
    const int64_t tile = warp_tile / kWarpsPerTile;
    if (tile >= tiling.count) return;
    if (!Primitives::kIsBinned && lists.list(tile) == nullptr) continue;

    const Ray<Real> ray = tile_ray(problem.rays, tiling.place(tile),
                                   warp_tile % kWarpsPerTile * warp::kSize + warp::lane());
    WarpTileSource<Real, Primitives> source(problem.scene, primitives, lists, tile, ray,
                                            memory.stage);
    typename Memory::Queue queue(memory.events);
    if constexpr (Problem::kIsAdjoint) {
      CachingSource<Real, Primitives> caching(source, problem, caches[blockIdx.x]);
      integrate<Moments>(problem, ray, caching, queue);
    } else {
      integrate<Moments>(problem, ray, source, queue);
    }
  }
}

/// The launches of one call, which may be repeated.
template <class Real, class Problem, class Primitives>
class WarpTileLauncher {
 public:
  WarpTileLauncher(Cuda& cuda, const Primitives& primitives, const Tiling& tiling,
                   const TileLists& lists)
      : cuda_(cuda),
        primitives_(primitives),
        tiling_(tiling),
        lists_(lists),
        warps_(min<int64_t>(tiling.count * kWarpsPerTile,
                            cuda.multiprocessors() *
                                kWarpsPerMultiprocessor<WarpMemory<Real, Problem, Primitives>>)),
        caches_(Problem::kIsAdjoint ? cuda.scratch<HitCache<Real>>(warps_) : nullptr) {}

  template <class Moments, bool kFastPath = false>
  void integrate(const Problem& problem) const {
    launch(cuda_, integrate_warp_tiles<Moments, kFastPath, Real, Problem, Primitives>,
           {warps_, warp::kSize}, problem, primitives_, tiling_, lists_, caches_,
           cuda_.zeroed_scratch<uint32_t>(1));
  }

 private:
  Cuda& cuda_;
  const Primitives& primitives_;
  const Tiling& tiling_;
  const TileLists& lists_;
  int64_t warps_;
  HitCache<Real>* caches_;
};

}  // namespace backlit::ellipsoids
