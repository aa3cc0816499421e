// The hits of a warp tile: the 8 x 4 pixels of one warp. All lanes test the same candidate at the
// same time, from a batch that they stage in shared memory together.
//
// `Primitives` is a TileGrid or a Tree. It has
//     Entry, entries, materials       by row; `entry.from(origin)` is a `UnitSphereFrame`
//     kIsBinned                       whether a tile without a list can read
//     binned, binned_near(...)        runs of candidates in no order
#pragma once

#include "core/cuda/warp.cuh"
#include "ellipsoids/integral/warp_queue.cuh"
#include "ellipsoids/ray.h"
#include "ellipsoids/tiling.h"
#include "tiles/lists.cuh"

namespace backlit::ellipsoids {

template <class Real>
struct Stage {
  /// Materials are needed again at each event, so those of the latest few batches stay.
  static constexpr uint32_t kMaterials = 128;

  Candidate candidates[warp::kSize];
  Material<Real> materials[kMaterials];
};

/// A hit's id is its place in the tile's list, or among the binned primitives if it has none.
template <class Real, class Primitives>
class WarpTileSource {
 public:
  using Team = WarpTeam;
  static constexpr bool kRaysMayHaveProjections = !Primitives::kIsBinned;

  struct Memory : Stage<Real> {
    typename Primitives::Entry entries[warp::kSize];
  };

  BACKLIT_DEVICE WarpTileSource(const Scene<Real>& scene, const Primitives& primitives,
                                const TileLists& lists, int64_t tile, const Ray<Real>& ray,
                                Memory& stage)
      : scene_(scene),
        primitives_(primitives),
        ray_(ray),
        stage_(stage),
        tile_(static_cast<uint32_t>(tile)),
        candidates_(lists.list(tile)),
        is_listed_(!Primitives::kIsBinned || candidates_ != nullptr) {
    run_.end = static_cast<uint32_t>(lists.span(tile).count);
    if constexpr (Primitives::kIsBinned) {
      if (!is_listed_) candidates_ = primitives.binned;
    }
  }

  BACKLIT_DEVICE void restart() {
    if (!is_listed_) run_.end = 0;
    run_.begin = next_ = staged_ = 0;
    runs_ = 0;
  }

  template <class Visitor>
  BACKLIT_DEVICE Real feed(Visitor& visitor) {
    for (;; ++next_) {
      if (next_ == staged_ && !stage_batch()) return kInfinity<Real>;
      const Real nearest = stage_.candidates[next_ % warp::kSize].nearest();
      const typename Primitives::Entry entry = stage_.entries[next_ % warp::kSize];
      const UnitSphereFrame<Real> candidate = entry.from(ray_.origin);
      const Chord<Real> chord(candidate, direction());
      if (warp::any(visitor.needs_sort()) || warp::all(nearest >= visitor.horizon()))
        return nearest;
      visitor.visit(Hit<Real>::beyond(nearest, next_, candidate, chord));
    }
  }

  [[nodiscard]] BACKLIT_DEVICE int64_t row(uint32_t id) const { return candidates_[id].row(); }

  [[nodiscard]] BACKLIT_DEVICE UnitSphereFrame<Real> frame(uint32_t id) const {
    const typename Primitives::Entry entry = primitives_.entries[row(id)];
    return entry.from(ray_.origin);
  }

  [[nodiscard]] BACKLIT_DEVICE Material<Real> material(uint32_t id) const {
    constexpr uint32_t kKept = Stage<Real>::kMaterials;
    Material<Real> prepared = stage_.materials[id % kKept];
    if (staged_ - 1 - id >= min(staged_ - run_.begin, kKept)) {
      prepared = primitives_.materials[row(id)];
    }
    return scene_.coefficients == 1 ? prepared : scene_.towards(prepared, row(id), direction());
  }

 protected:
  [[nodiscard]] BACKLIT_DEVICE bool is_listed() const { return is_listed_; }
  [[nodiscard]] BACKLIT_DEVICE const Vec3<Real>& direction() const { return ray_.direction.unit; }

  /// `row` for the candidate that is being visited.
  [[nodiscard]] BACKLIT_DEVICE int64_t current_row() const {
    return stage_.candidates[next_ % warp::kSize].row();
  }

 private:
  BACKLIT_DEVICE bool next_run() {
    if constexpr (Primitives::kIsBinned) {
      if (is_listed_) return false;
      const int64_t view = primitives_.tiling.place(tile_).view;
      if (!primitives_.binned_near(view, primitives_.box_of(tile_), runs_, run_)) return false;
      ++runs_;
      next_ = staged_ = run_.begin;
    }
    return Primitives::kIsBinned;
  }

  BACKLIT_DEVICE bool stage_batch() {
    while (staged_ == run_.end) {
      if (!next_run()) return false;
    }
    const uint32_t id = staged_ + warp::lane();
    warp::sync();
    if (id < run_.end) {
      const Candidate candidate = candidates_[id];
      stage_.candidates[id % warp::kSize] = candidate;
      stage_.entries[id % warp::kSize] = primitives_.entries[candidate.row()];
      stage_.materials[id % Stage<Real>::kMaterials] = primitives_.materials[candidate.row()];
    }
    warp::sync();
    staged_ = min(staged_ + warp::kSize, run_.end);
    return true;
  }

  const Scene<Real>& scene_;
  const Primitives& primitives_;
  const Ray<Real>& ray_;
  Memory& stage_;
  uint32_t tile_;
  const Candidate* candidates_;
  bool is_listed_;
  Run run_;
  int runs_ = 0;
  uint32_t next_ = 0, staged_ = 0;
};

}  // namespace backlit::ellipsoids
