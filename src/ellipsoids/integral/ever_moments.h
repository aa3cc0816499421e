// Distortion as EVER's software defines it, for the drop-in: Σ Σ Wⱼ Wₖ |hⱼ - hₖ| over pairs of
// segments, with h the warped distance of a segment's midpoint. Depth becomes Σ W h.
//
// These change when a segment is cut in two, so a surface has a gradient for where it cuts, on top
// of that for the matter it bounds.
#pragma once

#include "ellipsoids/integral/integral.h"

namespace backlit::ellipsoids {

template <class Real>
class EverMoments {
  /// h = 11 (1 - (1 + 1000 t / 1.1)^-0.1), and its slope.
  struct Warp {
    Real h, slope;

    BACKLIT_HD Warp(const Segment<Real>& segment, Real tmin) {
      const Real stretched = Real(1000 / 1.1) * (segment.start - tmin + segment.length / 2);
      h = -11 * std::expm1(Real(-0.1) * std::log1p(stretched));
      slope = Real(1000 / 11.0) * (11 - h) / (1 + stretched);
    }
  };

 public:
  static constexpr bool kDependOnCuts = true;

  BACKLIT_HD explicit EverMoments(Real tmin) : tmin_(tmin) {}

  BACKLIT_HD void add(const Segment<Real>& segment, Integrals<Real>& sums) {
    const Real h = Warp(segment, tmin_).h;
    lead_ += segment.before.opacity * (h - latest_);
    latest_ = h;
    sums.distortion += 2 * segment.weight() * lead_;
    sums.depth += segment.weight() * h;
  }

  class Adjoint {
   public:
    BACKLIT_HD Adjoint(const Integrals<Real>& totals, const Integrals<Real>& grad, Real tmin)
        : totals_(totals),
          grad_(grad),
          tmin_(tmin),
          behind_(2 * grad.distortion * totals.distortion + grad.depth * totals.depth) {}

    static BACKLIT_HD Real first(Real /*t*/, const Integrals<Real>& /*totals*/,
                                 const Integrals<Real>& /*grad*/) {
      return 0;
    }

    /// The share of G is constant over a segment: more weight in it, and less in all behind it.
    BACKLIT_HD MomentSlope<Real> over(const Segment<Real>& segment) {
      if (segment.length == 0) return {};
      const auto [h, slope] = Warp(segment, tmin_);
      const Real weight = segment.weight();
      const Real balance = 2 * segment.before.opacity - totals_.opacity;
      const Real grad_weight =
          2 * grad_.distortion * (h * balance + totals_.depth - 2 * depth_) + grad_.depth * h;
      const Real grad_h = weight * (2 * grad_.distortion * (balance + weight) + grad_.depth);
      depth_ += weight * h;
      behind_ -= grad_weight * weight;

      const Real jump = grad_weight * segment.after().transmittance - behind_ - share_;
      const Real grad_either_end = grad_h * slope / 2;
      const Real grad_start = grad_end_ + grad_either_end - segment.density * jump;
      share_ += jump;
      grad_end_ = grad_either_end;
      return {.jump = jump, .grad_start = grad_start};
    }

    /// For the place where the latest segment ends, if no other follows.
    [[nodiscard]] BACKLIT_HD Real grad_end() const { return grad_end_; }

   private:
    Integrals<Real> totals_, grad_;
    Real tmin_;
    Real behind_;  // Σ W grad_W over the segments still to come.
    Real depth_ = 0, share_ = 0, grad_end_ = 0;
  };

 private:
  Real tmin_;
  Real latest_ = 0;  // The latest segment's h,
  Real lead_ = 0;    // and Σ W (latest - h) over those before it.
};

}  // namespace backlit::ellipsoids
