// The emission-absorption integral along a ray, segment by segment, and its adjoint.
//
// A thin slab of optical depth ε and colour c, put in at distance t, changes the loss by ε ψ with
//
//     ψ = T(t) grad_color · c + G(t).
//
// G is the same for every primitive, and the ray's results fix its first value. So the adjoint is a
// second walk from front to back that needs no list of hits. It carries G, U = ∫T and V = ∫G.
#pragma once

#include "ellipsoids/integral/segment.h"

namespace backlit::ellipsoids {

/// A ray's results, or their gradients.
template <class Real>
struct Integrals {
  Vec3<Real> color{};
  Real opacity = 0, depth = 0, distortion = 0;
};

/// How depth and distortion change G over a segment: it jumps at the start, and then has the slope
/// beta e^(-σs) + gamma e^(-2σs).
template <class Real>
struct MomentSlope {
  Real jump = 0, beta = 0, gamma = 0;
  Real grad_start = 0;  ///< For the place where the segment starts, beyond what ψ accounts for.
};

/// Depth ∫ t w dt and distortion ∬ w w |r - t| dr dt, with w = σT.
template <class Real>
class ExactMoments {
 public:
  static constexpr bool kDependOnCuts = false;

  BACKLIT_HD explicit ExactMoments(Real /*tmin*/) {}

  BACKLIT_HD void add(const Segment<Real>& segment, Integrals<Real>& sums) {
    const auto [transmittance, opacity] = segment.before;
    const Attenuation<Real>& a = segment.attenuation;
    const Real reach = transmittance * segment.length;
    // The weight's first moment about the start is reach (e1 - e⁻ˣ), here in the form that is
    // precise for small x, and there in that for large.
    const Real moment =
        reach * (a.passed > Real(0.5) ? a.absorbed - a.mean_opacity : a.e1 - a.passed);
    sums.depth += segment.start * segment.weight() + moment;
    sums.distortion +=
        2 * (segment.weight() * lead_ + opacity * moment) + transmittance * reach * a.spread;
    lead_ += segment.length * opacity + reach * a.mean_opacity;
  }

  class Adjoint {
   public:
    BACKLIT_HD Adjoint(const Integrals<Real>& totals, const Integrals<Real>& grad, Real /*tmin*/)
        : linear_(grad.depth + 2 * grad.distortion * (2 - totals.opacity)),
          quadratic_(-4 * grad.distortion) {}

    /// The share of G at the first surface.
    static BACKLIT_HD Real first(Real t, const Integrals<Real>& totals,
                                 const Integrals<Real>& grad) {
      return grad.depth * (t - totals.depth) +
             2 * grad.distortion * (totals.depth - t * totals.opacity - totals.distortion);
    }

    [[nodiscard]] BACKLIT_HD MomentSlope<Real> over(const Segment<Real>& segment) const {
      const Real transmittance = segment.before.transmittance;
      return {.beta = linear_ * transmittance, .gamma = quadratic_ * transmittance * transmittance};
    }

   private:
    Real linear_, quadratic_;
  };

 private:
  Real lead_ = 0;  // ∫(1 - T) dt: how far ahead of the weight so far we are.
};

/// For when nobody asks for either.
template <class Real>
struct NoMoments {
  static constexpr bool kDependOnCuts = false;

  BACKLIT_HD explicit NoMoments(Real /*tmin*/) {}
  BACKLIT_HD void add(const Segment<Real>& /*segment*/, Integrals<Real>& /*sums*/) {}

  struct Adjoint {
    BACKLIT_HD Adjoint(const Integrals<Real>& /*totals*/, const Integrals<Real>& /*grad*/,
                       Real /*tmin*/) {}
  };
};

template <class Real, class Moments>
class Integral {
 public:
  BACKLIT_HD explicit Integral(Real tmin) : moments_(tmin) {}

  BACKLIT_HD void advance(Real from, Real to, const Medium<Real, 3>& medium) {
    const Segment<Real> segment(from, to, medium.density(), visibility_);
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) sums_.color[i] += segment.exposure() * medium.emission(i);
    moments_.add(segment, sums_);
    visibility_ = segment.after();
  }

  [[nodiscard]] BACKLIT_HD Real transmittance() const { return visibility_.transmittance; }

  [[nodiscard]] BACKLIT_HD Integrals<Real> totals() const {
    const auto [transmittance, opacity] = visibility_;
    return {sums_.color, opacity < Real(0.5) ? opacity : 1 - transmittance, sums_.depth,
            sums_.distortion};
  }

 private:
  Integrals<Real> sums_;
  Visibility<Real> visibility_;
  Moments moments_;
};

/// The adjoint's state where a ray crosses a primitive's surface. A hit's gradients follow from its
/// two states. U is compensated because a huge density multiplies its difference.
template <class Real>
struct alignas(16) AdjointState {
  Real u_high, u_low, v;
  Real grad_t;  ///< Of the surface's distance.

  [[nodiscard]] BACKLIT_HD CompensatedSum<Real> u() const { return {u_high, u_low}; }
};

template <class Real, class Moments>
class IntegralAdjoint {
  static constexpr bool kHasMoments = !std::is_same_v<Moments, NoMoments<Real>>;

 public:
  BACKLIT_HD IntegralAdjoint(const Integrals<Real>& totals, const Integrals<Real>& grad, Real tmin)
      : totals_(totals), grad_(grad), moments_(totals, grad, tmin) {}

  BACKLIT_HD void begin(Real t) {
    g_ = grad_.opacity * (1 - totals_.opacity) - contracted(totals_.color);
    if constexpr (kHasMoments) g_ += Moments::Adjoint::first(t, totals_, grad_);
  }

  /// The medium's colours are `contracted`. Returns `MomentSlope::grad_start`.
  BACKLIT_HD Real advance(Real from, Real to, const Medium<Real, 1>& medium) {
    const Segment<Real> segment(from, to, medium.density(), visibility_);
    const Attenuation<Real>& a = segment.attenuation;
    const Real beta = visibility_.transmittance * medium.emission(0);
    // G's mean slope over the segment, and the mean of its rise over the length.
    Vec2<Real> slopes = beta * Vec2<Real>{a.e1, a.e2};
    MomentSlope<Real> more;
    if constexpr (kHasMoments) {
      more = moments_.over(segment);
      slopes = (beta + more.beta) * Vec2<Real>{a.e1, a.e2} +
               more.gamma * Vec2<Real>{a.doubled_e1(), a.doubled_e2()};
    }
    if constexpr (Moments::kDependOnCuts) g_ += more.jump;
    u_.add(segment.exposure());
    v_ += segment.length * (g_ + segment.length * slopes.y);
    g_ += segment.length * slopes.x;
    visibility_ = segment.after();
    return more.grad_start;
  }

  [[nodiscard]] BACKLIT_HD Real contracted(const Vec3<Real>& color) const {
    return repeatable_dot(grad_.color, color);
  }

  /// The state where a hit is cut off, and where it ends at a surface.
  [[nodiscard]] BACKLIT_HD AdjointState<Real> at_cut() const { return {u_.high, u_.low, v_, 0}; }
  [[nodiscard]] BACKLIT_HD AdjointState<Real> at_exit(const Material<Real>& material) const {
    const Real psi = visibility_.transmittance * contracted(material.color) + g_;
    return {u_.high, u_.low, v_, material.density * psi};
  }

  [[nodiscard]] BACKLIT_HD const Vec3<Real>& grad_color() const { return grad_.color; }
  [[nodiscard]] BACKLIT_HD const typename Moments::Adjoint& moments() const { return moments_; }

 private:
  Integrals<Real> totals_, grad_;
  typename Moments::Adjoint moments_;
  Visibility<Real> visibility_;
  CompensatedSum<Real> u_;
  Real v_ = 0, g_ = 0;
};

}  // namespace backlit::ellipsoids
