// Integrates the rays of tiles: a lane per ray and a block per warp. The warps are persistent, and
// take warp tiles from a counter, so that only as many need scratch memory as run at once.
//
// A route takes some kind of tile, and leaves the others to a later launch. It has
//     Queue, Stage                    its shared memory
//     specialised(problem)            the problem, with what the route may take for granted
//     takes(tile)
//     with_source(..., body)          calls `body` with the source of a ray's hits
#pragma once

#include "ellipsoids/gradients.h"
#include "ellipsoids/warp/hit_cache.cuh"

namespace backlit::ellipsoids {

inline constexpr int kWarpsPerTile = kTilePixels / warp::kSize;
inline constexpr int kLongestQueue = 56;

/// What a warp's adjoint keeps in global memory.
template <class Real>
struct AdjointScratch {
  using Open = OpenHits<Real, kLongestQueue, warp::kSize>;

  HitCache<Real> cache;
  typename Open::Storage open;
};

template <class Real, class Route>
struct WarpMemory {
  // The queues are empty by the time that a pass is reduced.
  union {
    typename Route::Queue::Storage events;
    ReductionMemory<Real> reduction;
  };
  typename Route::Stage stage;
};

/// The tiles that have lists. The fast path takes only what training and viewing ask for, and its
/// events have ids of 16 bits. Registers are shared out so that kMostWarps fit a multiprocessor.
template <class Real, class Primitives, bool kFastPath, int kMostWarps>
struct ListRoute {
  static constexpr bool kAnyTile = Primitives::kIsBinned && !kFastPath;
  static constexpr int kWarps = kMostWarps;
  using Source = WarpTileSource<Real, Primitives, kAnyTile>;
  using Queue = WarpEventQueue<Real, sizeof(Real) == 4 ? 40 : 32,
                               std::conditional_t<kAnyTile, uint32_t, uint16_t>>;
  using Stage = typename Source::Stage;

  Primitives primitives;
  TileLists lists;
  bool leftovers_only = false;

  template <class Problem>
  static BACKLIT_DEVICE Problem specialised(const Problem& problem) {
    return kFastPath ? problem.as_fast_path() : problem;
  }

  [[nodiscard]] BACKLIT_DEVICE bool takes(int64_t tile) const {
    const bool is_usual = lists.list(tile) != nullptr && lists.span(tile).count <= 1 << 15;
    return kAnyTile ? !(leftovers_only && is_usual) : is_usual;
  }

  template <class Problem, class Memory, class Body>
  BACKLIT_DEVICE void with_source(const Problem& problem, int64_t tile, const Ray<Real>& ray,
                                  Memory& memory, HitCache<Real>* cache, const Body& body) const {
    Source source(problem.scene, primitives, lists, tile, ray, memory.stage);
    if constexpr (Problem::kIsAdjoint) {
      CachingSource<Real, Source, kFastPath> caching(source, problem, *cache, memory.reduction);
      body(caching);
    } else {
      body(source);
    }
  }
};

/// How the launches of one call share out the tiles.
struct Dispatch {
  uint32_t next_warp_tile;
  uint32_t has_leftovers;
};

template <class Moments, class Real, class Problem, class Route>
__global__ __launch_bounds__(warp::kSize, blocks_at_most(Route::kWarps)) void integrate_warp_tiles(
    const Problem given, const Route route, const Tiling tiling, AdjointScratch<Real>* scratches,
    const Dispatch* before, Dispatch* dispatch) {
  __shared__ WarpMemory<Real, Route> memory;
  if (before != nullptr && before->has_leftovers == 0) return;
  const Problem problem = Route::specialised(given);
  AdjointScratch<Real>* scratch = Problem::kIsAdjoint ? scratches + blockIdx.x : nullptr;
  for (;;) {
    const uint32_t warp_tile =
        warp::read(warp::lane() == 0 ? atomic_add(&dispatch->next_warp_tile, 1) : 0, 0);
    const int64_t tile = warp_tile / kWarpsPerTile;
    if (tile >= tiling.count) return;
    if (!route.takes(tile)) {
      if (warp::lane() == 0) atomic_or(&dispatch->has_leftovers, 1);
      continue;
    }

    const Ray<Real> ray = tile_ray(problem.rays, tiling.place(tile),
                                   warp_tile % kWarpsPerTile * warp::kSize + warp::lane());
    typename Route::Queue queue(memory.events);
    HitCache<Real>* cache = Problem::kIsAdjoint ? &scratch->cache : nullptr;
    route.with_source(problem, tile, ray, memory, cache, [&]<class Source>(Source& source) {
      if constexpr (Problem::kIsAdjoint) {
        using Open = typename AdjointScratch<Real>::Open;
        const Open open(scratch->open, warp::lane());
        RayAdjoint<Real, Moments, Source, Open>(problem, ray, source, open).run(queue);
      } else {
        RayIntegral<Real, Moments, Source>(problem, ray, source).run(queue);
      }
    });
  }
}

/// The launches of one call, which may be repeated.
template <class Real, class Problem, class Primitives>
class WarpTileLauncher {
 public:
  WarpTileLauncher(Cuda& cuda, const Primitives& primitives, const Tiling& tiling,
                   const TileLists& lists)
      : cuda_(cuda), primitives_(primitives), tiling_(tiling), lists_(lists) {}

  /// Takes the usual tiles by the fast path, if the problem allows. Otherwise returns null.
  const Dispatch* try_fast_path(const Problem& problem) {
    if constexpr (std::is_same_v<Real, float>) {
      if (!problem.is_fast_path()) return nullptr;
      const ListRoute<Real, Primitives, true, Problem::kIsAdjoint ? 16 : 20> route{primitives_,
                                                                                   lists_};
      return problem.has_moments() ? run<ExactMoments<Real>>(problem, route)
                                   : run<NoMoments<Real>>(problem, route);
    }
    return nullptr;
  }

  /// Takes what a launch `before` has left, or else every tile, as far as it has candidates.
  template <class Moments>
  const Dispatch* take_lists(const Problem& problem, const Dispatch* before) {
    using Route = ListRoute<Real, Primitives, false, 12>;
    return run<Moments>(problem, Route{primitives_, lists_, before != nullptr}, before);
  }

  template <class Moments, class Route>
  const Dispatch* run(const Problem& problem, const Route& route,
                      const Dispatch* before = nullptr) {
    const auto kernel = integrate_warp_tiles<Moments, Real, Problem, Route>;
    int64_t warps = min(tiling_.count * kWarpsPerTile, resident_blocks(cuda_, kernel, warp::kSize));
    if constexpr (Problem::kIsAdjoint) {
      if (scratch_ == nullptr) scratch_ = cuda_.scratch<AdjointScratch<Real>>(scratches_ = warps);
      warps = min(warps, scratches_);
    }
    auto* dispatch = cuda_.zeroed_scratch<Dispatch>(1);
    launch(cuda_, kernel, {warps, warp::kSize}, problem, route, tiling_, scratch_, before,
           dispatch);
    return dispatch;
  }

 private:
  Cuda& cuda_;
  const Primitives& primitives_;
  const Tiling& tiling_;
  const TileLists& lists_;
  AdjointScratch<Real>* scratch_ = nullptr;
  int64_t scratches_ = 0;
};

}  // namespace backlit::ellipsoids
