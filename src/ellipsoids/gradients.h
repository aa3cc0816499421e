// From the sums that the rays leave to the gradients of the primitives.
#pragma once

#include "core/summation.h"
#include "ellipsoids/problem.h"

namespace backlit::ellipsoids {

template <class Real>
BACKLIT_HD SurfaceTerms<Real> surface_terms(const Backward<Real>& problem, int64_t row) {
  SurfaceTerms<Real> terms;
  BACKLIT_UNROLL
  for (int i = 0; i < kDensityColumn; ++i)
    terms[i] = problem.sums.sums[row * problem.columns() + i];
  return terms;
}

/// A primitive that no ray met has a zero gradient, even if it is not finite.
template <class Real>
BACKLIT_HD ShapeGradient<Real> shape_gradient(const Scene<Real>& scene, int64_t primitive,
                                              const SurfaceTerms<Real>& terms) {
  return is_zero(terms) ? ShapeGradient<Real>{} : scene.shape(primitive).backward(terms);
}

template <class Real>
struct FinishPrimitives {
  Backward<Real> problem;

  BACKLIT_HD void operator()(int64_t primitive) const {
    const Scene<Real>& scene = problem.scene;
    SurfaceTerms<Real> terms{};
    Real grad_density = 0;
    for (int64_t view = 0; view < scene.views; ++view) {
      const int64_t row = view * scene.primitives + primitive;
      const SurfaceTerms<Real> own = surface_terms(problem, row);
      terms += own;
      grad_density += problem.sums.sums[row * problem.columns() + kDensityColumn];
      if (problem.grad_screen != nullptr) {
        store_row(problem.grad_screen, row, screen_gradient(view, primitive, own));
      }
    }
    const ShapeGradient<Real> grad = shape_gradient(scene, primitive, terms);
    const EllipsoidArrays<Real*>& to = problem.grad_scene;
    if (to.means != nullptr) store_row(to.means, primitive, grad.mean);
    if (to.scales != nullptr) store_row(to.scales, primitive, grad.scale);
    if (to.quats != nullptr) store_row(to.quats, primitive, grad.quat);
    if (to.densities != nullptr) to.densities[primitive] = grad_density;
  }

  [[nodiscard]] BACKLIT_HD Vec2<Real> screen_gradient(int64_t view, int64_t primitive,
                                                      const SurfaceTerms<Real>& terms) const {
    if (problem.rays_have_projections) {
      return load_row<2>(problem.sums.sums + primitive * problem.columns() + kScreenColumn, 0);
    }
    if (is_zero(terms)) return {};
    return problem.on_screen(view, primitive, shape_gradient(problem.scene, primitive, terms).mean);
  }
};

/// One item per number in the features.
template <class Real>
struct FinishFeatures {
  Backward<Real> problem;

  BACKLIT_HD void operator()(int64_t i) const {
    const Scene<Real>& scene = problem.scene;
    const int numbers = 3 * scene.coefficients;
    const int64_t stride = scene.features_per_view ? scene.rows() : scene.primitives;
    Real sum = 0;
    for (int64_t row = i / numbers; row < scene.rows(); row += stride) {
      sum += problem.sums.sums[row * problem.columns() + kFeatureColumn + i % numbers];
    }
    problem.grad_scene.features[i] = i % numbers < 3 ? Real(sh::kConstantHarmonic) * sum : sum;
  }
};

/// Moving a view's origin is moving all the primitives the other way.
template <class Real>
struct FinishViewpoints {
  static constexpr int64_t kItemsPerView = 4096;

  Backward<Real> problem;
  Accumulator<Real> grad_origins;

  BACKLIT_HD void operator()(int64_t item) const {
    const Scene<Real>& scene = problem.scene;
    const int64_t view = item / kItemsPerView;
    Vec3<Real> sum{};
    for (int64_t i = item % kItemsPerView; i < scene.primitives; i += kItemsPerView) {
      sum -= shape_gradient(scene, i, surface_terms(problem, view * scene.primitives + i)).mean;
    }
    if (!is_zero(sum)) grad_origins.add_row(view, sum);
  }
};

/// Calls `integrate_rays(problem)` once, or twice in deterministic mode, and writes the gradients.
template <class Backend, class Real, class IntegrateRays>
void integrate_and_reduce(Backend& backend, Backward<Real> problem,
                          const IntegrateRays& integrate_rays) {
  const Scene<Real>& scene = problem.scene;
  const auto& [means, scales, quats, densities, features] = problem.grad_scene;
  const bool wants_viewpoints = problem.rays.origin_per_view && problem.grad_rays.origins;
  const bool wants_primitives = means || scales || quats || densities || problem.grad_screen;
  problem.rays_have_projections = problem.grad_screen && problem.projection_count > scene.views;

  constexpr int64_t kUsualHitsPerRay = 16;
  Summation<Real> summation(backend, problem.rays.count * kUsualHitsPerRay * problem.columns());
  if (wants_primitives || wants_viewpoints || features) {
    const int64_t count = scene.rows() * problem.columns();
    summation.into({backend.template scratch<Real>(count), {count}}, problem.sums);
  }
  summation.run([&] { integrate_rays(problem); });

  if (wants_primitives) for_each(backend, scene.primitives, FinishPrimitives<Real>{problem});
  if (features) {
    const int64_t rows = scene.features_per_view ? scene.rows() : scene.primitives;
    for_each(backend, rows * scene.coefficients * 3, FinishFeatures<Real>{problem});
  }
  if (wants_viewpoints) {
    FinishViewpoints<Real> pass{problem, {}};
    const int64_t items = scene.views * pass.kItemsPerView;
    Summation<Real> viewpoints(backend, 0);
    viewpoints.into({problem.grad_rays.origins, {scene.views, 3}}, pass.grad_origins);
    viewpoints.run([&] { for_each(backend, items, pass); });
  }
}

/// The forward pass has nothing to sum but its counts.
template <class Backend, class Real, class IntegrateRays>
void integrate_and_reduce(Backend& backend, const Forward<Real>& problem,
                          const IntegrateRays& integrate_rays) {
  if (problem.touch_counts != nullptr) {
    backend.fill_bytes(problem.touch_counts, 0, problem.scene.rows() * sizeof(int32_t));
  }
  integrate_rays(problem);
}

}  // namespace backlit::ellipsoids
