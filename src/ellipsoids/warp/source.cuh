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

/// A hit's id is its place in the tile's list. With `kAnyTile` the tile may have none, and it is
/// then the place among the binned primitives.
/// Materials are needed again at each event, so the latest `kMaterials` stay staged.
template <class Real, class Primitives, bool kAnyTile, uint32_t kMaterials>
class WarpTileSource {
 public:
  using Team = WarpTeam;
  using Entry = typename Primitives::Entry;

  struct Stage {
    Entry entries[warp::kSize];
    float nearest[warp::kSize];
    Material<Real> materials[kMaterials];
  };

  BACKLIT_DEVICE WarpTileSource(const Scene<Real>& scene, const Primitives& primitives,
                                const TileLists& lists, int64_t tile, const Ray<Real>& ray,
                                Stage& stage)
      : scene_(scene),
        primitives_(primitives),
        ray_(ray),
        stage_(stage),
        tile_(static_cast<uint32_t>(tile)),
        candidates_(lists.list(tile)),
        is_listed_(!kAnyTile || candidates_ != nullptr) {
    run_.end = static_cast<uint32_t>(lists.span(tile).count);
    if constexpr (kAnyTile) {
      if (!is_listed_) candidates_ = primitives.binned;
    }
  }

  BACKLIT_DEVICE void restart(uint32_t first = 0) {
    if (!is_listed_) run_.end = 0;
    run_.begin = next_ = staged_ = first;
    runs_ = 0;
  }

  /// Votes are taken once for as many candidates as every lane has room for.
  template <class Visitor>
  BACKLIT_DEVICE Real feed(Visitor& visitor) {
    const Real horizon = warp::maximum(visitor.horizon());
    for (;;) {
      if (next_ == staged_ && !stage_batch()) return kInfinity<Real>;
      int place = static_cast<int>(next_ - first_staged_);
      const bool is_near =
          next_ + warp::lane() < staged_ && stage_.nearest[place + warp::lane()] < horizon;
      const int near = count_bits(warp::ballot(is_near));
      const int room = warp::minimum(visitor.room());
      if (near == 0 || room < 2) return stage_.nearest[place];

      BACKLIT_DO_NOT_UNROLL
      for (const uint32_t end = next_ + min(near, room); next_ < end; ++next_, ++place) {
        const Entry entry = stage_.entries[place];
        const UnitSphereFrame<Real> frame = entry.from(ray_.origin);
        const Chord<Real> chord(frame, direction());
        visitor.visit(Hit<Real>::beyond(stage_.nearest[place], next_, frame, chord));
      }
    }
  }

  [[nodiscard]] BACKLIT_DEVICE int64_t row(uint32_t id) const { return candidates_[id].row(); }

  [[nodiscard]] BACKLIT_DEVICE UnitSphereFrame<Real> frame(uint32_t id) const {
    const Entry entry = primitives_.entries[row(id)];
    return entry.from(ray_.origin);
  }

  /// Calls `body(material)` with the quickest way to look up those of the hits so far.
  template <class Body>
  BACKLIT_DEVICE void with_materials(const Body& body) const {
    if (scene_.coefficients == 1 && oldest_ == 0) {
      body([&](uint32_t id) { return stage_.materials[id]; });
    } else {
      body([&](uint32_t id) { return material(id); });
    }
  }

  [[nodiscard]] BACKLIT_DEVICE Material<Real> material(uint32_t id) const {
    Material<Real> prepared = stage_.materials[id % kMaterials];
    if (id < oldest_) [[unlikely]] {
      prepared = material_of(candidates_, primitives_.materials, id);
    }
    return scene_.coefficients == 1 ? prepared : scene_.towards(prepared, row(id), direction());
  }

 protected:
  [[nodiscard]] BACKLIT_DEVICE bool is_listed() const { return is_listed_; }
  [[nodiscard]] BACKLIT_DEVICE uint32_t visited() const { return next_; }
  [[nodiscard]] BACKLIT_DEVICE const Primitives& primitives() const { return primitives_; }
  [[nodiscard]] BACKLIT_DEVICE const Vec3<Real>& origin() const { return ray_.origin; }
  [[nodiscard]] BACKLIT_DEVICE const Vec3<Real>& direction() const { return ray_.direction.unit; }

  /// Past the end of the list, one that is out of reach.
  [[nodiscard]] BACKLIT_DEVICE Candidate listed(uint32_t id) const {
    return id < run_.end ? candidates_[id] : Candidate::of(0, kInfinity<float>);
  }

 private:
  /// Out of line, or its addresses would be worked out at every event.
  static BACKLIT_HD_COLD Material<Real> material_of(const Candidate* candidates,
                                                    const Material<Real>* materials, uint32_t id) {
    return materials[candidates[id].row()];
  }

  BACKLIT_DEVICE bool next_run() {
    if constexpr (kAnyTile) {
      if (is_listed_) return false;
      const int64_t view = primitives_.tiling.place(tile_).view;
      if (!primitives_.binned_near(view, primitives_.box_of(tile_), runs_, run_)) return false;
      ++runs_;
      next_ = staged_ = run_.begin;
    }
    return kAnyTile;
  }

  BACKLIT_DEVICE bool stage_batch() {
    while (staged_ == run_.end) {
      if (!next_run()) return false;
    }
    const uint32_t id = staged_ + warp::lane();
    warp::sync();
    if (id < run_.end) {
      const Candidate candidate = candidates_[id];
      stage_.entries[warp::lane()] = primitives_.entries[candidate.row()];
      stage_.nearest[warp::lane()] = candidate.nearest();
      stage_.materials[id % kMaterials] = primitives_.materials[candidate.row()];
    }
    warp::sync();
    first_staged_ = staged_;
    staged_ = min(staged_ + warp::kSize, run_.end);
    oldest_ = staged_ - min(staged_ - run_.begin, kMaterials);
    return true;
  }

  const Scene<Real>& scene_;
  const Primitives& primitives_;
  const Ray<Real>& ray_;
  Stage& stage_;
  uint32_t tile_;
  const Candidate* candidates_;
  bool is_listed_;
  Run run_;
  int runs_ = 0;
  uint32_t next_ = 0, first_staged_ = 0, staged_ = 0;
  uint32_t oldest_ = 0;  // Of those whose materials are staged. Runs come in rising order.
};

}  // namespace backlit::ellipsoids
