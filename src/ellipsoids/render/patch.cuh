// The hits of a warp's pixels. All lanes test the same candidate at the same time, from a stage in
// shared memory that they fill together.
#pragma once

#include "ellipsoids/integral/warp_queue.cuh"
#include "ellipsoids/ray.h"
#include "ellipsoids/render/lists.cuh"

namespace backlit::ellipsoids {

template <class Real>
struct Stage {
  /// Materials are needed again at each event, so those of the latest few batches stay.
  static constexpr uint32_t kMaterials = 128;

  Viewed<Real> viewed[warp::kSize];
  Candidate candidates[warp::kSize];
  Material<Real> materials[kMaterials];
};

/// A hit's id is its place in the tile's list, or among the grid's members if it has none.
template <class Real>
class PatchSource {
 public:
  using Team = WarpTeam;
  static constexpr bool kRaysMayHaveProjections = false;

  BACKLIT_DEVICE PatchSource(const Scene<Real>& scene, const TileGrid<Real>& grid,
                             const TileLists& lists, int64_t tile, const Vec3<Real>& direction,
                             Stage<Real>& stage)
      : scene_(scene), grid_(grid), stage_(stage), direction_(direction), tile_(tile) {
    const TileLists::Span span = lists.spans[tile];
    is_listed_ = lists.holds(span);
    candidates_ = is_listed_ ? lists.pool + span.first : grid.members;
    run_.end = static_cast<uint32_t>(span.count);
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
      const Viewed<Real> candidate = stage_.viewed[next_ % warp::kSize];
      const Chord<Real> chord(candidate, direction_);
      if (warp::any(visitor.is_due()) || warp::all(nearest >= visitor.horizon())) return nearest;
      visitor.visit(Hit<Real>::beyond(nearest, next_, candidate, chord));
    }
  }

  [[nodiscard]] BACKLIT_DEVICE int64_t row(uint32_t id) const { return candidates_[id].row(); }
  [[nodiscard]] BACKLIT_DEVICE Viewed<Real> viewed(uint32_t id) const {
    return grid_.viewed[row(id)];
  }

  [[nodiscard]] BACKLIT_DEVICE Material<Real> material(uint32_t id) const {
    constexpr uint32_t kKept = Stage<Real>::kMaterials;
    Material<Real> prepared = stage_.materials[id % kKept];
    if (staged_ - 1 - id >= min(staged_ - run_.begin, kKept)) prepared = grid_.materials[row(id)];
    return scene_.coefficients == 1 ? prepared : scene_.towards(prepared, row(id), direction_);
  }

 protected:
  [[nodiscard]] BACKLIT_DEVICE bool is_listed() const { return is_listed_; }
  [[nodiscard]] BACKLIT_DEVICE const Vec3<Real>& direction() const { return direction_; }

  /// `row` for the candidate that is being visited.
  [[nodiscard]] BACKLIT_DEVICE int64_t current_row() const {
    return stage_.candidates[next_ % warp::kSize].row();
  }

 private:
  BACKLIT_DEVICE bool stage_batch() {
    while (staged_ == run_.end) {
      if (is_listed_ ||
          !grid_.members_near(grid_.place(tile_).view, grid_.box_of(tile_), runs_, run_)) {
        return false;
      }
      ++runs_;
      next_ = staged_ = run_.begin;
    }
    const uint32_t id = staged_ + warp::lane();
    warp::sync();
    if (id < run_.end) {
      const Candidate candidate = candidates_[id];
      stage_.candidates[id % warp::kSize] = candidate;
      stage_.viewed[id % warp::kSize] = grid_.viewed[candidate.row()];
      stage_.materials[id % Stage<Real>::kMaterials] = grid_.materials[candidate.row()];
    }
    warp::sync();
    staged_ = min(staged_ + warp::kSize, run_.end);
    return true;
  }

  const Scene<Real>& scene_;
  const TileGrid<Real>& grid_;
  Stage<Real>& stage_;
  Vec3<Real> direction_;
  int64_t tile_;
  const Candidate* candidates_;
  bool is_listed_;
  Run run_;
  int runs_ = 0;
  uint32_t next_ = 0, staged_ = 0;
};

/// Leaves lanes 2i and 2i + 1 with the warp's sum of term i. Each round halves the terms that a
/// lane still looks after, which takes 16 shuffles instead of 80.
template <class Real, int N>
BACKLIT_DEVICE Real sum_each(const Vec<Real, N>& terms) {
  const bool upper = (warp::lane() & N) != 0;
  if constexpr (N == 1) {
    return terms[0] + warp::read(terms[0], warp::lane() ^ 1);
  } else {
    Vec<Real, N / 2> kept;
    BACKLIT_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const Real low = terms[i];
      const Real high = terms[i + N / 2];
      kept[i] = (upper ? high : low) + warp::read(upper ? low : high, warp::lane() ^ N);
    }
    return sum_each(kept);
  }
}

/// One warp's marks, by candidate and lane.
template <class Real>
struct Ledger {
  static constexpr uint32_t kCandidates = 256;
  struct Ends {
    Mark<Real> entry, exit;
  };
  Ends marks[kCandidates][warp::kSize];
};

/// Lanes cross surfaces each in its own order, so handing gradients in at once takes 26 atomics per
/// hit. This source only notes the marks. A last pass over the list, with all lanes at the same
/// candidate, then sums across the warp and needs one atomic instruction for all its hits.
template <class Real>
class LedgerSource : public PatchSource<Real> {
 public:
  BACKLIT_DEVICE LedgerSource(const PatchSource<Real>& patch, const Backward<Real>& problem,
                              Ledger<Real>& ledger)
      : PatchSource<Real>(patch), problem_(problem), ledger_(ledger) {}

  BACKLIT_DEVICE bool keep(Crossing crossing, const Mark<Real>& mark) {
    if (!is_in_ledger(crossing.id())) return false;
    auto& ends = ledger_.marks[crossing.id()][warp::lane()];
    (crossing.is_exit() ? ends.exit : ends.entry) = mark;
    return true;
  }

  template <class Adjoint>
  BACKLIT_DEVICE void finish(Adjoint& adjoint, bool /*ended_inside*/) {
    Settler<Adjoint> settler{*this, adjoint};
    this->restart();
    this->feed(settler);
  }

 private:
  template <class Adjoint>
  struct Settler {
    LedgerSource& source;
    Adjoint& adjoint;

    [[nodiscard]] BACKLIT_DEVICE Real horizon() const {
      return adjoint.end() > adjoint.tmin() ? adjoint.end() : -kInfinity<Real>;
    }
    static BACKLIT_DEVICE bool is_due() { return false; }
    BACKLIT_DEVICE void visit(const Hit<Real>& hit) {
      source.settle(adjoint, hit, hit.overlaps(adjoint.tmin(), horizon()));
    }
  };

  [[nodiscard]] BACKLIT_DEVICE bool is_in_ledger(uint32_t id) const {
    return this->is_listed() && id < Ledger<Real>::kCandidates;
  }

  template <class Adjoint>
  BACKLIT_DEVICE void settle(Adjoint& adjoint, const Hit<Real>& hit, bool met) {
    // A surface that is clipped or already handed in counts as a mark of zeros.
    const bool holds_end = met && hit.exit >= adjoint.end();
    const bool noted = met && is_in_ledger(hit.id);
    if (!warp::any(noted || holds_end)) return;
    Mark<Real> entry;
    Mark<Real> exit;
    if (noted && hit.entry > adjoint.tmin()) entry = ledger_.marks[hit.id][warp::lane()].entry;
    if (noted && !holds_end) exit = ledger_.marks[hit.id][warp::lane()].exit;

    const int64_t row = this->current_row();
    SurfaceTerms<Real> surface{};
    Material<Real> grad{};
    if (noted || holds_end) {
      const Material<Real> material = this->material(hit.id);
      surface = adjoint.surface(hit.viewed, hit.chord, false, -material.density * entry.psi) +
                adjoint.surface(hit.viewed, hit.chord, true, material.density * exit.psi);
      if (holds_end) exit = adjoint.end_inside(material);
      // Without its entry, the exit's term is too large to be summed in single precision.
      if (noted) grad = adjoint.interior(row, material, exit.u.since(entry.u), exit.v - entry.v);
      else adjoint.add_interior(row, material, exit, 1);
    }
    if (problem_.sums && is_in_ledger(hit.id)) add(row, surface, grad);
  }

  BACKLIT_DEVICE void add(int64_t row, const SurfaceTerms<Real>& surface,
                          const Material<Real>& grad) const {
    const int64_t first = row * problem_.columns();
    const int term = warp::lane() / 2;
    const bool leads = warp::lane() % 2 == 0;

    Vec<Real, 16> terms{};
    BACKLIT_UNROLL
    for (int i = 0; i < kDensityColumn; ++i) terms[i] = surface[i];
    terms[kDensityColumn] = grad.density;
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) terms[kFeatureColumn + i] = Real(kConstantHarmonic) * grad.color[i];
    const Real sum = sum_each(terms);
    if (leads && term < kFeatureColumn + 3) problem_.sums.add(first + term, sum);

    if (problem_.scene.coefficients == 1) return;
    for (int channel = 0; channel < 3; ++channel) {
      const Real higher = sum_each(grad.color[channel] * harmonics(this->direction()));
      if (leads && term > 0 && term < problem_.scene.coefficients) {
        problem_.sums.add(first + kFeatureColumn + 3 * term + channel, higher);
      }
    }
  }

  const Backward<Real>& problem_;
  Ledger<Real>& ledger_;
};

}  // namespace backlit::ellipsoids
