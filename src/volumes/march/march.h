// One ray's march and its adjoint. The schedules find the boxes and sum the gradients.
#pragma once

#include "volumes/problem.h"

namespace backlit::volumes {

/// A box at a step of the ray, with the ray's place in it.
template <class Real>
struct Visit {
  SampleId id;
  BoxId box;
  Vec3<Real> y;
};

/// Composites one sample, and ends the ray if that stops it.
template <class FieldType, class Real>
BACKLIT_HD void take_sample(const Scene<FieldType>& scene, const Visit<Real>& at, Ray<Real>& ray,
                            Compositor<Real>& compositor) {
  const Stencil<Real> stencil = scene.field.template_stencil(at.box, at.y);
  const Sample<Real> sample =
      scene.field.sample(at.y, stencil, scene.field.corners(at.box, stencil.node));
  if (!compositor.add(scene.absorption, at.id, sample, ray.time(at.id.step),
                      ray.length(at.id.step))) {
    ray.steps.end = 0;
  }
}

/// The same, for the terms of `volume_visibility`.
template <class FieldType, class Real>
BACKLIT_HD NodeTerms<Real, 2> take_visibility(const Scene<FieldType>& scene, const Visit<Real>& at,
                                              Ray<Real>& ray, Compositor<Real>& compositor) {
  const Real visibility = 1 - compositor.opacity();
  take_sample(scene, at, ray, compositor);
  return {scene.field.template_stencil(at.box, at.y), {visibility, 1}};
}

/// Takes an additive ray over many fine steps at once, a box at a time. A macro step that might
/// saturate the ray is thrown away, and bisection closes in on the place.
template <class Real>
class MacroStepper {
 public:
  /// The length of a macro step for a ray that moves through boxes by `slope` a step, or zero if
  /// that is too coarse.
  template <class FieldType>
  static BACKLIT_HD int32_t length_for(const Scene<FieldType>& scene, const Vec3<Real>& slope) {
    constexpr int kRunsPerMacroStep = 4;  // Longer ones waste more where a ray saturates.
    const Real run = typical_run(scene.field.template_grid, scene.reach(), slope);
    return run >= kShortestRun ? static_cast<int32_t>(kRunsPerMacroStep * run) : 0;
  }

  BACKLIT_HD explicit MacroStepper(int32_t length) : length_(length) {}

  /// False once the rest is better taken step by step.
  [[nodiscard]] BACKLIT_HD bool goes_on() const { return length_ >= kShortestRun / 2; }

  /// The next macro step, which stops short of step `end`.
  [[nodiscard]] BACKLIT_HD Steps macro_step(const Ray<Real>& ray, int32_t end) const {
    return {ray.steps.begin, min(ray.steps.begin + length_, end)};
  }

  template <class FieldType>
  BACKLIT_HD void add(const Scene<FieldType>& scene, const BoxSet<Real>& set, int32_t index,
                      const Ray<Real>& ray, Steps macro_step) {
    const FieldType& field = scene.field;
    const BoxSpan<Real> span(ray, set[index], macro_step);
    const Real t = ray.time(span.steps.begin);
    span.for_each_run(field.template_grid, scene.reach(), [&](auto cell, auto for_each_node) {
      const Corners<Real, 4> corners = field.corners(set.id_of(index), cell.node);
      Real least_density = 0;
      BACKLIT_UNROLL
      for (int c = 0; c < kCorners; ++c) least_density = min(corners[c].w, least_density);
      for_each_node(
          [&](const QuadratureNode<Real>& node, const Vec3<Real>& y, const Stencil<Real>& stencil) {
            const Sample<Real> sample = field.sample(y, stencil, corners);
            const Real length =
                node.weight * ray.length(span.steps.begin + static_cast<int32_t>(node.offset));
            totals_.add(sample.density * length, sample.color, t + node.offset * ray.step);
            dip_ -= least_density * length;
          });
    });
  }

  /// Ends a macro step to which every box has been added.
  BACKLIT_HD void commit(Steps macro_step, Ray<Real>& ray, Compositor<Real>& compositor) {
    if (compositor.opacity() + totals_.opacity + dip_ < 1) {
      compositor.add(totals_);
      ray.steps.begin = macro_step.end;
    } else {
      bisecting_ = true;
    }
    if (bisecting_) length_ = (length_ + 1) / 2;
    totals_ = {};
    dip_ = 0;
  }

 private:
  int32_t length_;
  bool bisecting_ = false;
  Totals<Real> totals_{};
  Real dip_ = 0;  ///< Bounds what negative densities took away, and so might hide.
};

/// Sums over the samples of a ray in one box, from step `first` on.
template <class Real>
struct SpanGradient {
  int32_t first;
  Vec3<Real> sum{};     ///< Of grad_y.
  Vec3<Real> moment{};  ///< Of grad_y times the steps since `first`.

  BACKLIT_HD void add(Real offset, const Vec3<Real>& grad_y) {
    sum += grad_y;
    moment += offset * grad_y;
  }
};

template <class FieldType>
class RayBackward {
 public:
  using Real = typename FieldType::Real;

  /// Trims the ray to the steps that have a gradient. A lane without a ray has a negative `index`.
  BACKLIT_HD RayBackward(const Scene<FieldType>& scene, const Absorption<Real>& absorption,
                         const Adjoint<Real>& adjoint, int64_t index, Ray<Real>& ray)
      : scene_(scene), absorption_(absorption), adjoint_(adjoint), index_(index), ray_(ray) {
    if (index < 0) return;
    const Vec4<Real> rgba =
        adjoint.grad_rgba != nullptr ? load_row<4>(adjoint.grad_rgba, index) : Vec4<Real>{};
    const Real depth = adjoint.grad_depth != nullptr ? adjoint.grad_depth[index] : 0;

    // A ray's own gradients are summed in place: few callers want them, and registers are scarce.
    if (adjoint.grad_origins != nullptr) store_row(adjoint.grad_origins, index, Vec3<Real>{});
    if (adjoint.grad_directions != nullptr) store_row(adjoint.grad_directions, index, Vec3<Real>{});
    if (adjoint.grad_ranges != nullptr) {
      store_row<Real, 2>(adjoint.grad_ranges, index,
                         {depth * adjoint.image.rgba[4 * index + 3], 0});
    }

    if (!ray.steps.any()) return;
    compositor_ = {absorption,
                   adjoint.image,
                   index,
                   {{rgba.x, rgba.y, rgba.z}, rgba.w, depth},
                   [&](int32_t i) { return ray.time(i); }};
    ray.steps.end = is_zero(rgba) && depth == 0 ? 0 : min(ray.steps.end, compositor_.end_for(0));
  }

  /// The first step at which a box of this rank no longer counts.
  [[nodiscard]] BACKLIT_HD int32_t end_for(int32_t rank) const { return compositor_.end_for(rank); }

  /// The gradient of one sample.
  BACKLIT_HD SampleGradient<Real> sample(const Visit<Real>& at) {
    const Stencil<Real> stencil = scene_.field.template_stencil(at.box, at.y);
    return sample(at, {0, 1}, stencil,
                  scene_.field.contracted_corners(at.box, stencil.node, compositor_.grad_color()));
  }

  /// Takes a span in runs, and adds each one's terms to `grad_templates`.
  BACKLIT_HD SpanGradient<Real> runs(const BoxSpan<Real>& span, int32_t rank, BoxId box,
                                     const Accumulator<Real>& grad_templates) {
    const VoxelGrid<Real>& grid = scene_.field.template_grid;
    SpanGradient<Real> sums{span.steps.begin};
    span.for_each_run(grid, scene_.reach(), [&](auto cell, auto for_each_node) {
      const auto corners =
          scene_.field.contracted_corners(box, cell.node, compositor_.grad_color());
      Corners<Real, 2> shares{};
      for_each_node(
          [&](const QuadratureNode<Real>& node, const Vec3<Real>& y, const Stencil<Real>& stencil) {
            const SampleGradient<Real> gradient =
                sample({{span.steps.begin, rank}, box, y}, node, stencil, corners);
            sums.add(node.offset, gradient.grad_y);
            BACKLIT_UNROLL
            for (int c = 0; c < kCorners; ++c)
              shares[c] += stencil.weight(c) * gradient.grad_contracted;
          });
      if (!grad_templates) return;
      BACKLIT_UNROLL
      for (int c = 0; c < kCorners; ++c) {
        grad_templates.add_row(grid.row(box, cell.node + grid.offset(c)),
                               contract_backward(compositor_.grad_color(), shares[c]));
      }
    });
    return sums;
  }

  /// Accumulates the ray's part of a span's gradient, and returns the box's.
  BACKLIT_HD BoxGradient<Real> split(const Box<Real>& box, const SpanGradient<Real>& span) const {
    const Vec3<Real> moment = ray_.step * span.moment;
    if (adjoint_.wants_rays) {
      const Vec3<Real> grad_origin = box.local_vector_backward(span.sum);
      add(adjoint_.grad_origins, grad_origin);
      add(adjoint_.grad_directions,
          box.local_vector_backward(ray_.time(span.first) * span.sum + moment));
      // Raising tmin slides every sample along the ray.
      add(adjoint_.grad_ranges, Vec2<Real>{dot(grad_origin, ray_.direction), 0});
    }

    const Vec3<Real> arm = ray_.point(span.first) - box.centre;
    BoxGradient<Real> gradient;
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      BACKLIT_UNROLL
      for (int i = 0; i < 3; ++i) {
        gradient[4 * j + i] = span.sum[j] * arm[i] + moment[j] * ray_.direction[i];
      }
      gradient[4 * j + 3] = span.sum[j];
    }
    return gradient;
  }

  /// The last step is as long as tmax - tmin, less the whole steps before it.
  BACKLIT_HD void finish() const {
    if (index_ >= 0) add(adjoint_.grad_ranges, Vec2<Real>{-grad_last_step_, grad_last_step_});
  }

 private:
  /// The sample lies `node.offset` steps past `at.id.step`.
  BACKLIT_HD SampleGradient<Real> sample(const Visit<Real>& at, const QuadratureNode<Real>& node,
                                         const Stencil<Real>& stencil,
                                         const Corners<Real, 2>& corners) {
    const SampleId id{at.id.step + static_cast<int32_t>(node.offset), at.id.rank};
    const Real t = ray_.time(at.id.step) + node.offset * ray_.step;
    const Real length = node.weight * ray_.length(id.step);
    const auto share = [&](Real contracted, Real density) {
      const auto [weight, grad_thickness] =
          compositor_.next(absorption_, id, contracted, t, density * length);
      if (id.step == ray_.last) grad_last_step_ += grad_thickness * density;
      return SampleShare<Real>{weight, grad_thickness * length};
    };
    return scene_.field.sample_backward(at.box, at.y, stencil, corners, compositor_.grad_color(),
                                        adjoint_.wants_position, share);
  }

  template <int N>
  BACKLIT_HD void add(Real* sums, const Vec<Real, N>& terms) const {
    if (sums != nullptr) store_row(sums, index_, load_row<N>(sums, index_) + terms);
  }

  const Scene<FieldType>& scene_;
  Absorption<Real> absorption_;
  const Adjoint<Real>& adjoint_;
  int64_t index_;
  const Ray<Real>& ray_;
  CompositorBackward<Real> compositor_;
  Real grad_last_step_ = 0;
};

}  // namespace backlit::volumes
