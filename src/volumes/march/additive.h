// Sums over all of a ray's samples in one box, for additive accumulation, where order is free.
//
// A step may be hundreds of times finer than a voxel. But within one cell of an unwarped template,
// whatever is summed is a polynomial of degree at most 7 in the step's number, times the fade. The
// five-point Gauss rule for equally spaced points gives the sum of any polynomial up to degree 9
// exactly, so five samples stand for a whole run of steps. Runs are kept so short that the fade
// adds less error than float32 rounding does. Float64 takes every step.
#pragma once

#include "volumes/field/field.h"
#include "volumes/march/ray.h"

namespace backlit::volumes {

/// How far a run may reach along each axis of a box; zero if there are to be no runs.
template <class Real>
Real reach_of_runs(const Fade<Real>& fade) {
  if (!std::is_same_v<Real, float>) return 0;
  if (fade.scale == 0) return 2;
  const bool is_smooth = std::fmod(fade.exponent, 2) == 0 && fade.exponent <= 8;
  return is_smooth && fade.scale > 0 && fade.scale <= 8 ? Real(0.125) : 0;
}

/// Where to sample, in steps, and how many steps the sample stands for.
template <class Real>
struct QuadratureNode {
  Real offset, weight;
};

/// The rule for a sum over 0, 1, ..., count - 1. Its nodes are the roots of the discrete Chebyshev
/// polynomial of degree 5. Up to five points it is the points themselves.
template <class Real>
class GaussRule {
 public:
  static constexpr int kNodes = 5;

  BACKLIT_HD explicit GaussRule(int32_t count) : count_(count) {
    if (count <= kNodes) return;
    const auto n = static_cast<Real>(count);
    // The polynomials obey p[k + 1] = x p[k] - b[k] p[k - 1], which makes p[5] / x quadratic in
    // x^2.
    const Real b1 = (n * n - 1) * Real(1.0 / 12);
    const Real b2 = (n * n - 4) * Real(1.0 / 15);
    const Real b3 = (n * n - 9) * Real(9.0 / 140);
    const Real b4 = (n * n - 16) * Real(4.0 / 63);
    const Real mean = (b1 + b2 + b3 + b4) / 2;
    const Real spread = quick_sqrt(mean * mean - (b1 * (b3 + b4) + b2 * b4));
    const Real inner = mean - spread;
    const Real outer = mean + spread;
    // The weights reproduce the second and fourth moments, n b1 and n b1 (b1 + b2).
    const Real scale = n * b1 * reciprocal(4 * spread);
    inner_ = {quick_sqrt(inner), scale * (outer - b1 - b2) * reciprocal(inner)};
    outer_ = {quick_sqrt(outer), scale * (b1 + b2 - inner) * reciprocal(outer)};
  }

  [[nodiscard]] BACKLIT_HD int size() const { return min(count_, int32_t{kNodes}); }

  BACKLIT_HD QuadratureNode<Real> operator[](int i) const {
    if (count_ <= kNodes) return {static_cast<Real>(i), 1};
    const auto n = static_cast<Real>(count_);
    if (i == 2) return {(n - 1) / 2, n - 2 * (inner_.weight + outer_.weight)};
    const QuadratureNode<Real> node = i % 2 == 0 ? outer_ : inner_;
    return {(n - 1) / 2 + (i < 2 ? -node.offset : node.offset), node.weight};
  }

 private:
  int32_t count_;
  QuadratureNode<Real> inner_{}, outer_{};
};

/// Runs pay from about this many steps on.
inline constexpr int kShortestRun = 10;

/// About how many steps make a run, for a ray that moves by `slope` with each.
template <class Real>
BACKLIT_HD Real typical_run(const VoxelGrid<Real>& grid, Real reach, const Vec3<Real>& slope) {
  const Vec3<Real> speed{abs(slope.x), abs(slope.y), abs(slope.z)};
  const Real cuts = dot(speed, grid.half_cells) * reach + max(speed.x, max(speed.y, speed.z)) / 2;
  return reach > 0 ? min(reach * reciprocal(cuts), Real(kMaxStepsInBox)) : 0;
}

/// The samples of a ray in one box.
template <class Real>
struct BoxSpan {
  Steps steps;
  Vec3<Real> entry;  ///< The first sample, in the box's coordinates.
  Vec3<Real> slope;
  bool ends_ray;  ///< Its last sample may then be cut short or saturate, and joins no run.

  BACKLIT_HD BoxSpan(const Ray<Real>& ray, const Box<Real>& box, Steps within)
      : steps(ray.steps_in(box, within)),
        entry(box.local(ray.point(steps.begin))),
        slope(ray.slope_in(box)),
        ends_ray(steps.end == ray.steps.end) {}

  [[nodiscard]] BACKLIT_HD Vec3<Real> at(Real offset) const { return entry + offset * slope; }

  [[nodiscard]] BACKLIT_HD int32_t count() const { return steps.end - steps.begin; }

  [[nodiscard]] BACKLIT_HD bool pays_in_runs(const VoxelGrid<Real>& grid, Real reach) const {
    return reach > 0 && count() >= kShortestRun && typical_run(grid, reach, slope) >= kShortestRun;
  }

  /// Calls `visit(cell, for_each_node)` for each run. That function in turn calls its argument with
  /// `(node, y, stencil)` for each of the samples that stand for the run.
  template <class Visit>
  BACKLIT_HD void for_each_run(const VoxelGrid<Real>& grid, Real reach, Visit&& visit) const {
    for (int32_t done = 0, length = 0; done < count(); done += length) {
      length = run_from(grid, reach, done);
      const auto first = static_cast<Real>(done);
      const Cell<Real> cell = grid.cell_of(at(first + static_cast<Real>(length - 1) / 2));
      const GaussRule<Real> rule(length);
      visit(cell, [&](auto&& visit_node) {
#if defined(__CUDA_ARCH__)
#pragma unroll 1
#endif
        for (int i = 0; i < rule.size(); ++i) {
          const QuadratureNode<Real> node{first + rule[i].offset, rule[i].weight};
          const Vec3<Real> y = at(node.offset);
          visit_node(node, y, grid.template stencil<false>(y, cell));
        }
      });
    }
  }

 private:
  /// The length of the run that starts `done` steps in: an equal part of what is left of its cell.
  [[nodiscard]] BACKLIT_HD int32_t run_from(const VoxelGrid<Real>& grid, Real reach,
                                            int32_t done) const {
    const Vec3<Real> y = at(static_cast<Real>(done));
    auto left = static_cast<Real>(count() - done - (ends_ray ? 1 : 0));
    Real speed = 0;
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Real u = grid.coordinate(y, j);
      const Real room = slope[j] < 0 ? u - floor(u) : floor(u) + 1 - u;
      left = min(ceil(room * reciprocal(abs(slope[j]) * grid.half_cells[j])), left);
      speed = max(abs(slope[j]), speed);
    }
    const Real parts = max(ceil(left * speed * reciprocal(reach)), Real(1));
    return max(static_cast<int32_t>(rint(left * reciprocal(parts))), 1);
  }
};

}  // namespace backlit::volumes
