// The checks of tracing and rendering.
#include "backlit/ellipsoids.h"

#include "core/checks.h"
#include "ellipsoids/schedules.h"
#include "ellipsoids/tiling.h"

namespace backlit {
namespace ellipsoids {
namespace {

/// Tiles, cells and patches are counted in 32 bits, and an image one pixel wide has most of them.
constexpr int64_t kMaxRays = int64_t{1} << 32;
constexpr int64_t kMaxTiles = int64_t{1} << 29;

enum class Path : uint8_t { Trace, Render };

template <class Real, class A>
auto pointer(const A& array) {
  return array ? array.template as<Real>() : nullptr;
}

template <class Real, class A>
auto pointers(const EllipsoidIntegrals<A>& a) {
  return EllipsoidIntegrals<decltype(pointer<Real>(a.color))>{
      pointer<Real>(a.color), pointer<Real>(a.opacity), pointer<Real>(a.depth),
      pointer<Real>(a.distortion)};
}

template <class Real, class A>
auto pointers(const EllipsoidArrays<A>& a) {
  return EllipsoidArrays<decltype(pointer<Real>(a.means))>{
      pointer<Real>(a.means), pointer<Real>(a.scales), pointer<Real>(a.quats),
      pointer<Real>(a.densities), pointer<Real>(a.features)};
}

template <class Real, class A>
auto pointers(const EllipsoidRayArrays<A>& a) {
  return EllipsoidRayArrays<decltype(pointer<Real>(a.origins))>{
      pointer<Real>(a.origins), pointer<Real>(a.directions), pointer<Real>(a.tmin),
      pointer<Real>(a.tmax)};
}

void check_shapes(Checks& check, const Array& means, const Array& scales, const Array& quats) {
  check.array("means", means, kReal, "P 3");
  check.array("scales", scales, kReal, "P 3");
  check.array("quats", quats, kReal, "P 4");
  check.at_most("P", kMaxRows);
}

/// Checks what the forward and backward passes share, then what each adds, and builds the problem.
class Call {
 public:
  /// `guide` is the BVH to trace, and `world_to_camera` to render.
  Call(const Context& context, Path path, const Ellipsoids& scene, const EllipsoidRays& rays,
       const Array& guide, const EllipsoidOptions& options)
      : context_(context),
        check_(path == Path::Trace ? "trace_ellipsoids" : "render_ellipsoids", context),
        renders_(path == Path::Render),
        scene_(scene),
        rays_(rays),
        guide_(guide),
        options_(options) {
    check_shapes(check_, scene.means, scene.scales, scene.quats);
    check_.array("densities", scene.densities, kReal, "P");
    check_.array("origins", rays.origins, kReal, renders_ ? "N 3" : "... 3");
    check_.array("directions", rays.directions, kReal, vector_per_ray());
    check_.array("features", scene.features, kReal,
                 features_per_view() ? "N P 1|4|9|16 3" : "P 1|4|9|16 3");
    check_.optional("tmin", rays.tmin, kReal, one_per_ray());
    check_.optional("tmax", rays.tmax, kReal, one_per_ray());
    if (renders_) check_.array("world_to_camera", guide, kReal, "N 4 4");
    else check_.optional("bvh", guide, Dtype::Int32, "1 P 16");
    check_options();
    check_limits();
  }

  void run(const EllipsoidOutputs& outputs) {
    check_integrals(outputs.integrals);
    check_.optional("ends", outputs.ends, kReal, one_per_ray());
    check_.optional("ray_events", outputs.ray_events, Dtype::Int32, one_per_ray());
    check_.optional("touch_counts", outputs.touch_counts, Dtype::Int32, renders_ ? "N P" : "P");
    with_real(check_.real(), [&]<class Real>() {
      schedule(Forward<Real>{scene<Real>(), rays<Real>(), options_.moments,
                             static_cast<Real>(options_.min_transmittance),
                             pointers<Real>(outputs.integrals), pointer<Real>(outputs.ends),
                             pointer<int32_t>(outputs.ray_events),
                             pointer<int32_t>(outputs.touch_counts)});
    });
  }

  void run(const EllipsoidBackward& backward) {
    check_integrals(backward.integrals);
    check_.array("ends", backward.ends, kReal, one_per_ray());
    check_gradients(backward);
    if (backward.grad_screen) {
      check_.array("screen_probe", backward.grad_screen, kReal, renders_ ? "N P 2" : "P 2");
      check_.array("projections", backward.projections, kReal, renders_ ? "N 4 4" : "M 4 4");
      if (!renders_ && check_["M"] == 0) check_.fail("`projections` must hold a matrix");
    }
    with_real(check_.real(), [&]<class Real>() {
      schedule(Backward<Real>{
          scene<Real>(), rays<Real>(), options_.moments, pointers<Real>(backward.integrals),
          pointers<Real>(backward.grad_integrals), pointer<Real>(backward.ends),
          pointer<Real>(backward.projections),
          backward.grad_screen ? backward.projections.shape[0] : 0,
          pointers<Real>(backward.grad_ellipsoids), pointers<Real>(backward.grad_rays),
          pointer<Real>(backward.grad_screen)});
    });
  }

 private:
  [[nodiscard]] const char* one_per_ray() const { return renders_ ? "N H W" : "..."; }
  [[nodiscard]] const char* vector_per_ray() const { return renders_ ? "N H W 3" : "... 3"; }
  [[nodiscard]] int64_t views() const { return renders_ ? check_["N"] : 1; }
  [[nodiscard]] int64_t ray_count() const { return rays_.directions.shape.count() / 3; }
  [[nodiscard]] bool features_per_view() const {
    return renders_ && scene_.features.shape.rank() == 4;
  }

  void check_options() const {
    const auto [tmin, tmax, min_transmittance, moments] = options_;
    if (std::isnan(tmin) || std::isnan(tmax)) check_.fail("`tmin` and `tmax` must not be NaN");
    if (renders_ && tmin < 0) {
      check_.fail("`tmin` must not be negative, but is " + std::to_string(tmin) +
                  "; trace_ellipsoids can look behind an origin");
    }
    if (!(min_transmittance >= 0 && min_transmittance < 1)) {
      check_.fail("`min_transmittance` must be in [0, 1), but is " +
                  std::to_string(min_transmittance));
    }
    if (moments != EllipsoidMoments::Exact &&
        (renders_ || rays_.tmin || rays_.tmax || !std::isfinite(tmin))) {
      check_.fail("EVER's distortion needs tracing, with one finite `tmin` and one `tmax`");
    }
  }

  void check_limits() const {
    if (ray_count() > kMaxRays) check_.fail("there are more than 2^32 rays; split them");
    if (!renders_) return;
    if (views() * check_["P"] > kMaxRows) {
      check_.fail("views times primitives is more than 2^30; render fewer views at a time");
    }
    if (views() * divide_up(check_["H"], kTileSize) * divide_up(check_["W"], kTileSize) >
        kMaxTiles) {
      check_.fail("there are more than 2^29 tiles of 8 x 8 pixels; render fewer views at a time");
    }
  }

  template <class A>
  void check_integrals(const EllipsoidIntegrals<A>& integrals) {
    check_.array("color", integrals.color, kReal, vector_per_ray());
    check_.array("opacity", integrals.opacity, kReal, one_per_ray());
    check_.array("depth", integrals.depth, kReal, one_per_ray());
    check_.array("distortion", integrals.distortion, kReal, one_per_ray());
  }

  void check_gradients(const EllipsoidBackward& b) const {
    check_.gradient("grad_color", b.grad_integrals.color, b.integrals.color);
    check_.gradient("grad_opacity", b.grad_integrals.opacity, b.integrals.opacity);
    check_.gradient("grad_depth", b.grad_integrals.depth, b.integrals.depth);
    check_.gradient("grad_distortion", b.grad_integrals.distortion, b.integrals.distortion);
    check_.gradient("grad_means", b.grad_ellipsoids.means, scene_.means);
    check_.gradient("grad_scales", b.grad_ellipsoids.scales, scene_.scales);
    check_.gradient("grad_quats", b.grad_ellipsoids.quats, scene_.quats);
    check_.gradient("grad_densities", b.grad_ellipsoids.densities, scene_.densities);
    check_.gradient("grad_features", b.grad_ellipsoids.features, scene_.features);
    check_.gradient("grad_origins", b.grad_rays.origins, rays_.origins);
    check_.gradient("grad_directions", b.grad_rays.directions, rays_.directions);
    check_.gradient("grad_tmin", b.grad_rays.tmin, rays_.tmin);
    check_.gradient("grad_tmax", b.grad_rays.tmax, rays_.tmax);
  }

  template <class Real>
  [[nodiscard]] Scene<Real> scene() const {
    return {pointers<Real>(scene_), check_["P"], views(),
            static_cast<int>(scene_.features.shape[-2]), features_per_view()};
  }

  template <class Real>
  [[nodiscard]] Rays<Real> rays() const {
    const backlit::Shape& shape = rays_.directions.shape;
    // Rays to trace are taken for an image if tiles would waste little of it.
    const bool is_image =
        renders_ || (shape.rank() > 2 && shape[-2] >= 4 * kTileSize && shape[-3] >= kTileSize / 2);
    const int64_t width = is_image ? shape[-2] : kTileSize;
    return {pointers<Real>(rays_),
            static_cast<Real>(options_.tmin),
            static_cast<Real>(options_.tmax),
            ray_count(),
            renders_ ? shape[1] : divide_up(ray_count(), width),
            width,
            renders_};
  }

  template <class Real, template <class> class Problem>
  void schedule(const Problem<Real>& problem) const {
    on_backend(context_, [&](auto& backend) {
      if (renders_) render(backend, problem, guide_.as<Real>());
      else trace(backend, problem, pointer<BvhNode>(guide_));
    });
  }

  const Context& context_;
  Checks check_;
  bool renders_;
  const Ellipsoids& scene_;
  const EllipsoidRays& rays_;
  const Array& guide_;
  const EllipsoidOptions& options_;
};

}  // namespace
}  // namespace ellipsoids

using ellipsoids::Call;
using ellipsoids::Path;

void trace_ellipsoids(const Context& context, const Ellipsoids& scene, const EllipsoidRays& rays,
                      const Array& bvh, const EllipsoidOptions& options,
                      const EllipsoidOutputs& outputs) {
  Call(context, Path::Trace, scene, rays, bvh, options).run(outputs);
}

void trace_ellipsoids_backward(const Context& context, const Ellipsoids& scene,
                               const EllipsoidRays& rays, const Array& bvh,
                               const EllipsoidOptions& options, const EllipsoidBackward& backward) {
  Call(context, Path::Trace, scene, rays, bvh, options).run(backward);
}

void render_ellipsoids(const Context& context, const Ellipsoids& scene, const EllipsoidRays& rays,
                       const Array& world_to_camera, const EllipsoidOptions& options,
                       const EllipsoidOutputs& outputs) {
  Call(context, Path::Render, scene, rays, world_to_camera, options).run(outputs);
}

void render_ellipsoids_backward(const Context& context, const Ellipsoids& scene,
                                const EllipsoidRays& rays, const Array& world_to_camera,
                                const EllipsoidOptions& options,
                                const EllipsoidBackward& backward) {
  Call(context, Path::Render, scene, rays, world_to_camera, options).run(backward);
}

void ellipsoid_bounds(const Context& context, const Array& means, const Array& scales,
                      const Array& quats, const MutableArray& bounds) {
  Checks check("ellipsoid_bounds", context);
  ellipsoids::check_shapes(check, means, scales, quats);
  check.array("bounds", bounds, Dtype::Float32, "P 2 3");
  with_real(check.real(), [&]<class Real>() {
    const ellipsoids::Scene<Real> scene{
        {means.as<Real>(), scales.as<Real>(), quats.as<Real>()}, check["P"], 1};
    on_backend(context, [&](auto& backend) { bound(backend, scene, bounds.as<Aabb>()); });
  });
}

}  // namespace backlit
