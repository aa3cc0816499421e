// The backward pass of a patch.
//
// Lanes cross surfaces each in its own order, so handing gradients in at once takes 26 atomics per
// hit. A ledger only notes the marks. A last pass over the list, with all lanes at the same
// candidate, then sums across the warp and needs one atomic instruction for all its hits.
#pragma once

#include "ellipsoids/warp/source.cuh"

namespace backlit::ellipsoids {

/// One warp's marks, by candidate and lane.
template <class Real>
struct Ledger {
  static constexpr uint32_t kCandidates = 256;
  struct Ends {
    Mark<Real> entry, exit;
  };
  Ends marks[kCandidates][warp::kSize];
};

template <class Real, class Catalogue>
class LedgerSource : public PatchSource<Real, Catalogue> {
 public:
  BACKLIT_DEVICE LedgerSource(const PatchSource<Real, Catalogue>& patch,
                              const Backward<Real>& problem, Ledger<Real>& ledger)
      : PatchSource<Real, Catalogue>(patch), problem_(problem), ledger_(ledger) {}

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
    const bool sums_suffice = !this->kRaysMayHaveProjections || !problem_.screen_sums;
    return this->is_listed() && sums_suffice && id < Ledger<Real>::kCandidates;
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
  Ledger<Real>& ledger_;
};

}  // namespace backlit::ellipsoids
