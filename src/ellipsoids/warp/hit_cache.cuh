// The backward pass of a warp tile.
//
// Lanes cross surfaces each in its own order, so accumulating gradients at once takes 26 atomic
// adds per hit. Instead each lane caches its adjoint state at every surface. A second pass over the
// list, with all lanes at the same candidate, then reduces across the warp and needs one atomic
// instruction for all of that candidate's hits.
#pragma once

#include "ellipsoids/warp/source.cuh"

namespace backlit::ellipsoids {

/// One warp's adjoint states, by candidate and lane.
template <class Real>
struct HitCache {
  static constexpr uint32_t kCandidates = 256;
  struct Ends {
    AdjointState<Real> entry, exit;
  };
  Ends states[kCandidates][warp::kSize];
};

template <class Real, class Primitives>
class CachingSource : public WarpTileSource<Real, Primitives> {
 public:
  BACKLIT_DEVICE CachingSource(const WarpTileSource<Real, Primitives>& warp_tile,
                               const Backward<Real>& problem, HitCache<Real>& cache)
      : WarpTileSource<Real, Primitives>(warp_tile), problem_(problem), cache_(cache) {}

  BACKLIT_DEVICE bool try_cache(Crossing crossing, const AdjointState<Real>& state) {
    if (!is_cached(crossing.id())) return false;
    auto& ends = cache_.states[crossing.id()][warp::lane()];
    (crossing.is_exit() ? ends.exit : ends.entry) = state;
    return true;
  }

  template <class Adjoint>
  BACKLIT_DEVICE void finish(Adjoint& adjoint, bool /*ended_inside*/) {
    GradientReducer<Adjoint> reducer{*this, adjoint};
    this->restart();
    this->feed(reducer);
  }

 private:
  template <class Adjoint>
  struct GradientReducer {
    CachingSource& source;
    Adjoint& adjoint;

    [[nodiscard]] BACKLIT_DEVICE Real horizon() const {
      return adjoint.end() > adjoint.tmin() ? adjoint.end() : -kInfinity<Real>;
    }
    static BACKLIT_DEVICE bool needs_sort() { return false; }
    BACKLIT_DEVICE void visit(const Hit<Real>& hit) {
      source.reduce(adjoint, hit, hit.overlaps(adjoint.tmin(), horizon()));
    }
  };

  [[nodiscard]] BACKLIT_DEVICE bool is_cached(uint32_t id) const {
    const bool sums_suffice = !this->kRaysMayHaveProjections || !problem_.screen_sums;
    return this->is_listed() && sums_suffice && id < HitCache<Real>::kCandidates;
  }

  template <class Adjoint>
  BACKLIT_DEVICE void reduce(Adjoint& adjoint, const Hit<Real>& hit, bool met) {
    // A surface that is clipped or already accumulated counts as a state of zeros.
    const bool holds_end = met && hit.exit >= adjoint.end();
    const bool cached = met && is_cached(hit.id);
    if (!warp::any(cached || holds_end)) return;
    AdjointState<Real> entry;
    AdjointState<Real> exit;
    if (cached && hit.entry > adjoint.tmin()) entry = cache_.states[hit.id][warp::lane()].entry;
    if (cached && !holds_end) exit = cache_.states[hit.id][warp::lane()].exit;

    const int64_t row = this->current_row();
    SurfaceTerms<Real> surface{};
    Material<Real> grad{};
    if (cached || holds_end) {
      const Material<Real> material = this->material(hit.id);
      surface = adjoint.surface(hit.frame, hit.chord, false, -material.density * entry.psi) +
                adjoint.surface(hit.frame, hit.chord, true, material.density * exit.psi);
      if (holds_end) exit = adjoint.end_inside(material);
      // Without its entry, the exit's term is too large to be summed in single precision.
      if (cached) grad = adjoint.interior(row, material, exit.u.since(entry.u), exit.v - entry.v);
      else adjoint.add_interior(row, material, exit, 1);
    }
    if (problem_.sums && is_cached(hit.id)) add(row, surface, grad);
  }

  BACKLIT_DEVICE void add(int64_t row, const SurfaceTerms<Real>& surface,
                          const Material<Real>& grad) const {
    const int64_t first = row * problem_.columns();
    const int term = warp::lane();

    Vec<Real, 16> terms{};
    BACKLIT_UNROLL
    for (int i = 0; i < kDensityColumn; ++i) terms[i] = surface[i];
    terms[kDensityColumn] = grad.density;
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i)
      terms[kFeatureColumn + i] = Real(sh::kConstantHarmonic) * grad.color[i];
    const Real sum = warp::sum_each(terms);
    if (term < kFeatureColumn + 3) problem_.sums.add(first + term, sum);

    if (problem_.scene.coefficients == 1) return;
    for (int channel = 0; channel < 3; ++channel) {
      const Real higher =
          warp::sum_each(grad.color[channel] * sh::basis<kDegree>(this->direction()));
      if (term > 0 && term < problem_.scene.coefficients) {
        problem_.sums.add(first + kFeatureColumn + 3 * term + channel, higher);
      }
    }
  }

  const Backward<Real>& problem_;
  HitCache<Real>& cache_;
};

}  // namespace backlit::ellipsoids
