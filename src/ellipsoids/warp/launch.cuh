// Takes the rays of tiles through their lists: a lane per ray and a block per warp. Warps take
// patches from a counter until none is left, so that there is a ledger per warp and not per patch.
#pragma once

#include "ellipsoids/gradients.h"
#include "ellipsoids/warp/hit_cache.cuh"

namespace backlit::ellipsoids {

inline constexpr int kPatchesPerTile = kTilePixels / warp::kSize;

template <class Real, class Problem, class Catalogue>
struct WarpMemory {
  /// A deeper queue is sorted less often, but leaves room for fewer warps. The adjoint is short of
  /// registers before that. Chosen by benchmarks/ellipsoids.py on a fitted scene.
  using Queue = WarpEventQueue<Real, sizeof(Real) == 8 ? 32 : Problem::kIsAdjoint ? 56 : 40>;

  typename Queue::Storage events;
  typename PatchSource<Real, Catalogue>::Memory stage;
};

/// As many as the shared memory of an H100's multiprocessor holds; each block takes 1 KiB more.
template <class Memory>
inline constexpr int kWarpsPerMultiprocessor = 228 * 1024 / (sizeof(Memory) + 1024);

/// With `kUsual`, the compiler may take it that `problem.is_usual()`.
template <class Moments, bool kUsual, class Real, class Problem, class Catalogue>
__global__ __launch_bounds__(
    warp::kSize,
    (kWarpsPerMultiprocessor<
        WarpMemory<Real, Problem, Catalogue>>)) void follow_patches(const Problem given,
                                                                    const Catalogue catalogue,
                                                                    const Tiling tiling,
                                                                    const TileLists lists,
                                                                    Ledger<Real>* ledgers,
                                                                    uint32_t* patches_taken) {
  using Memory = WarpMemory<Real, Problem, Catalogue>;
  __shared__ Memory memory;
  const Problem problem = kUsual ? given.as_usual() : given;
  for (;;) {
    const uint32_t patch = warp::read(warp::lane() == 0 ? atomic_add(patches_taken, 1) : 0, 0);
    const int64_t tile = patch / kPatchesPerTile;
    if (tile >= tiling.count) return;
    if (!Catalogue::kHasMembers && lists.list(tile) == nullptr) continue;

    const Ray<Real> ray = tile_ray(problem.rays, tiling.place(tile),
                                   patch % kPatchesPerTile * warp::kSize + warp::lane());
    PatchSource<Real, Catalogue> source(problem.scene, catalogue, lists, tile, ray, memory.stage);
    typename Memory::Queue queue(memory.events);
    if constexpr (Problem::kIsAdjoint) {
      LedgerSource<Real, Catalogue> noting(source, problem, ledgers[blockIdx.x]);
      follow<Moments>(problem, ray, noting, queue);
    } else {
      follow<Moments>(problem, ray, source, queue);
    }
  }
}

/// The launches of one call, which may be repeated.
template <class Real, class Problem, class Catalogue>
class Patches {
 public:
  Patches(Cuda& cuda, const Catalogue& catalogue, const Tiling& tiling, const TileLists& lists)
      : cuda_(cuda),
        catalogue_(catalogue),
        tiling_(tiling),
        lists_(lists),
        warps_(min<int64_t>(tiling.count * kPatchesPerTile,
                            cuda.multiprocessors() *
                                kWarpsPerMultiprocessor<WarpMemory<Real, Problem, Catalogue>>)),
        ledgers_(Problem::kIsAdjoint ? cuda.scratch<Ledger<Real>>(warps_) : nullptr) {}

  template <class Moments, bool kUsual = false>
  void follow(const Problem& problem) const {
    launch(cuda_, follow_patches<Moments, kUsual, Real, Problem, Catalogue>, {warps_, warp::kSize},
           problem, catalogue_, tiling_, lists_, ledgers_, cuda_.zeroed_scratch<uint32_t>(1));
  }

 private:
  Cuda& cuda_;
  const Catalogue& catalogue_;
  const Tiling& tiling_;
  const TileLists& lists_;
  int64_t warps_;
  Ledger<Real>* ledgers_;
};

}  // namespace backlit::ellipsoids
