// Integrates the rays of tiles, a lane per ray. Each multiprocessor runs one block, of as many
// warps as its shared memory holds. They are persistent, and take warp tiles from a counter, so
// that only as many need scratch memory as run at once.
//
// A route takes some kind of tile, and leaves the others to a later launch. It has
//     Queue, Stage                    its shared memory
//     specialised(problem)            the problem, with what the route may take for granted
//     tile(turn), takes(tile)         the order of the tiles, and whether one is of its kind
//     with_source(..., body)          calls `body` with the source of a ray's hits
#pragma once

#include "core/cuda/block.cuh"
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
/// events have ids of 16 bits.
template <class Real, class Primitives, bool kFastPath, int kMostWarps, int kEvents, int kMaterials>
struct ListRoute {
  static constexpr bool kAnyTile = Primitives::kIsBinned && !kFastPath;
  static constexpr int kWarps = kMostWarps;
  using Source = WarpTileSource<Real, Primitives, kAnyTile, kMaterials>;
  using Queue = WarpEventQueue<Real, kEvents, std::conditional_t<kAnyTile, uint32_t, uint16_t>>;
  using Stage = typename Source::Stage;

  Primitives primitives;
  TileLists lists;
  bool leftovers_only = false;

  template <class Problem>
  static BACKLIT_DEVICE Problem specialised(const Problem& problem) {
    return kFastPath ? problem.as_fast_path() : problem;
  }

  [[nodiscard]] BACKLIT_DEVICE int64_t tile(uint32_t turn) const {
    return lists.longest_first(turn);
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
__global__ __launch_bounds__(Route::kWarps* warp::kSize, 1) void integrate_warp_tiles(
    const Problem given, const Route route, const Tiling tiling, AdjointScratch<Real>* scratches,
    const Dispatch* before, Dispatch* dispatch) {
  if (before != nullptr && before->has_leftovers == 0) return;
  const Problem problem = Route::specialised(given);
  // Read from a lane, so that the compiler keeps it rather than working it out at every access.
  const int own = warp::read(block::warp_index(), 0);
  auto& memory = dynamic_shared<WarpMemory<Real, Route>>()[own];
  AdjointScratch<Real>* scratch =
      Problem::kIsAdjoint ? scratches + (own * gridDim.x + blockIdx.x) : nullptr;
  for (;;) {
    const uint32_t warp_tile =
        warp::read(warp::lane() == 0 ? atomic_add(&dispatch->next_warp_tile, 1) : 0, 0);
    if (warp_tile / kWarpsPerTile >= tiling.count) return;
    const int64_t tile = route.tile(warp_tile / kWarpsPerTile);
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
  WarpTileLauncher(Cuda& cuda, const Primitives& primitives, const Tiling& tiling)
      : cuda_(cuda),
        primitives_(primitives),
        tiling_(tiling),
        blocks_(min<int64_t>(tiling.count * kWarpsPerTile, cuda.multiprocessors())) {}

  /// Takes the usual tiles by the fast path, if the problem allows. Otherwise returns null.
  const Dispatch* try_fast_path(const Problem& problem, const TileLists& lists) {
    if constexpr (std::is_same_v<Real, float>) {
      if (!problem.is_fast_path()) return nullptr;
      const auto take = [&](const auto& route) {
        return problem.has_moments() ? run<ExactMoments<Real>>(problem, route)
                                     : run<NoMoments<Real>>(problem, route);
      };
      // Where shared memory is scarce, more warps hide more latency than longer queues save work.
      using Roomy = ListRoute<Real, Primitives, true, Problem::kIsAdjoint ? 16 : 20, 40, 128>;
      using Compact = ListRoute<Real, Primitives, true, 12, 30, 64>;
      return warps_that_fit<Roomy>() >= Compact::kWarps ? take(Roomy{primitives_, lists})
                                                        : take(Compact{primitives_, lists});
    }
    return nullptr;
  }

  /// Takes what a launch `before` has left, or else every tile, as far as it has candidates.
  template <class Moments>
  const Dispatch* take_lists(const Problem& problem, const TileLists& lists,
                             const Dispatch* before) {
    using Route = ListRoute<Real, Primitives, false, 12, sizeof(Real) == 4 ? 40 : 32, 128>;
    return run<Moments>(problem, Route{primitives_, lists, before != nullptr}, before);
  }

  template <class Moments, class Route>
  const Dispatch* run(const Problem& problem, const Route& route,
                      const Dispatch* before = nullptr) {
    int warps = warps_that_fit<Route>();
    if (blocks_ > 0) warps = min<int64_t>(warps, divide_up(tiling_.count * kWarpsPerTile, blocks_));
    if constexpr (Problem::kIsAdjoint) {
      if (scratch_ == nullptr) {
        scratch_ = cuda_.scratch<AdjointScratch<Real>>(blocks_ * (warps_with_scratch_ = warps));
      }
      warps = min(warps, warps_with_scratch_);
    }
    auto* dispatch = cuda_.zeroed_scratch<Dispatch>(1);
    launch(cuda_, integrate_warp_tiles<Moments, Real, Problem, Route>,
           {blocks_, warps * warp::kSize, warps * sizeof(WarpMemory<Real, Route>)}, problem, route,
           tiling_, scratch_, before, dispatch);
    return dispatch;
  }

 private:
  template <class Route>
  [[nodiscard]] int warps_that_fit() const {
    return min<int>(Route::kWarps, cuda_.most_shared_bytes() / sizeof(WarpMemory<Real, Route>));
  }

  Cuda& cuda_;
  const Primitives& primitives_;
  const Tiling& tiling_;
  int64_t blocks_;
  AdjointScratch<Real>* scratch_ = nullptr;
  int warps_with_scratch_ = 0;
};

}  // namespace backlit::ellipsoids
