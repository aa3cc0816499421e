// The hits of a patch: the pixels of one warp. All lanes test the same candidate at the same time,
// from a stage in shared memory that they fill together.
//
// A catalogue holds the primitives. It has
//     Entry, entries, materials         by row; `entry.from(origin)` is a `Viewed`
//     kHasMembers                       whether a tile without a list can be served from
//     members, members_near(...)        runs of candidates in no order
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

/// A hit's id is its place in the tile's list, or among the catalogue's members if it has none.
template <class Real, class Catalogue>
class PatchSource {
 public:
  using Team = WarpTeam;
  static constexpr bool kRaysMayHaveProjections = !Catalogue::kHasMembers;

  struct Memory : Stage<Real> {
    typename Catalogue::Entry entries[warp::kSize];
  };

  BACKLIT_DEVICE PatchSource(const Scene<Real>& scene, const Catalogue& catalogue,
                             const TileLists& lists, int64_t tile, const Ray<Real>& ray,
                             Memory& stage)
      : scene_(scene),
        catalogue_(catalogue),
        ray_(ray),
        stage_(stage),
        tile_(static_cast<uint32_t>(tile)),
        candidates_(lists.list(tile)),
        is_listed_(!Catalogue::kHasMembers || candidates_ != nullptr) {
    run_.end = static_cast<uint32_t>(lists.span(tile).count);
    if constexpr (Catalogue::kHasMembers) {
      if (!is_listed_) candidates_ = catalogue.members;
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
      const typename Catalogue::Entry entry = stage_.entries[next_ % warp::kSize];
      const Viewed<Real> candidate = entry.from(ray_.origin);
      const Chord<Real> chord(candidate, direction());
      if (warp::any(visitor.is_due()) || warp::all(nearest >= visitor.horizon())) return nearest;
      visitor.visit(Hit<Real>::beyond(nearest, next_, candidate, chord));
    }
  }

  [[nodiscard]] BACKLIT_DEVICE int64_t row(uint32_t id) const { return candidates_[id].row(); }

  [[nodiscard]] BACKLIT_DEVICE Viewed<Real> viewed(uint32_t id) const {
    const typename Catalogue::Entry entry = catalogue_.entries[row(id)];
    return entry.from(ray_.origin);
  }

  [[nodiscard]] BACKLIT_DEVICE Material<Real> material(uint32_t id) const {
    constexpr uint32_t kKept = Stage<Real>::kMaterials;
    Material<Real> prepared = stage_.materials[id % kKept];
    if (staged_ - 1 - id >= min(staged_ - run_.begin, kKept)) {
      prepared = catalogue_.materials[row(id)];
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
    if constexpr (Catalogue::kHasMembers) {
      if (is_listed_) return false;
      const int64_t view = catalogue_.tiling.place(tile_).view;
      if (!catalogue_.members_near(view, catalogue_.box_of(tile_), runs_, run_)) return false;
      ++runs_;
      next_ = staged_ = run_.begin;
    }
    return Catalogue::kHasMembers;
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
      stage_.entries[id % warp::kSize] = catalogue_.entries[candidate.row()];
      stage_.materials[id % Stage<Real>::kMaterials] = catalogue_.materials[candidate.row()];
    }
    warp::sync();
    staged_ = min(staged_ + warp::kSize, run_.end);
    return true;
  }

  const Scene<Real>& scene_;
  const Catalogue& catalogue_;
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
