// The operators that trace and render ellipsoids.
#include "backlit/ellipsoids.h"

#include "core/operator.h"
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

template <Path kPath>
struct Integrate {
  static constexpr bool kRenders = kPath == Path::Render;
  static constexpr auto kName = kRenders ? "render_ellipsoids" : "trace_ellipsoids";
  Ellipsoids scene;
  EllipsoidRays rays;
  Array bvh, world_to_camera;
  EllipsoidOptions options;
  EllipsoidOutputs outputs;
  EllipsoidBackward adjoint;  ///< Its `integrals` and `ends` are read from the outputs.
  Array screen_probe;

  /// The call of an adjoint.
  [[nodiscard]] Integrate with(const EllipsoidBackward& backward) const {
    Integrate call = *this;
    const auto& [color, opacity, depth, distortion] = backward.integrals;
    call.outputs = {{as_saved(color), as_saved(opacity), as_saved(depth), as_saved(distortion)},
                    as_saved(backward.ends)};
    call.adjoint = backward;
    call.screen_probe = backward.grad_screen;
    return call;
  }

  void declare(Table& t) const {
    const auto is_number = [](double x) { return !std::isnan(x); };
    t.option("tmin", options.tmin).must_be("a number", is_number);
    t.option("tmax", options.tmax).must_be("a number", is_number);
    t.option("min_transmittance", options.min_transmittance).must_be("in [0, 1)", [](double x) {
      return x >= 0 && x < 1;
    });
    t.option("moments", options.moments, {"exact", "ever"});

    const EllipsoidArrays<MutableArray>& grad = adjoint.grad_ellipsoids;
    t.input("means", scene.means, kReal, "P 3").gradient(grad.means);
    t.input("scales", scene.scales, kReal, "P 3").gradient(grad.scales);
    t.input("quats", scene.quats, kReal, "P 4").gradient(grad.quats);
    t.input("densities", scene.densities, kReal, "P").gradient(grad.densities);
    t.limit("P", kMaxRows);

    const EllipsoidRayArrays<MutableArray>& grad_rays = adjoint.grad_rays;
    const char* const per_ray = kRenders ? "N H W" : "...";
    const char* const vectors = kRenders ? "N H W 3" : "... 3";
    t.input("origins", rays.origins, kReal, kRenders ? "N 3" : "... 3").gradient(grad_rays.origins);
    t.input("directions", rays.directions, kReal, vectors).gradient(grad_rays.directions);
    t.input("features", scene.features, kReal,
            kRenders ? "P 1|4|9|16 3 or N P 1|4|9|16 3" : "P 1|4|9|16 3")
        .gradient(grad.features);
    t.input("tmin", rays.tmin, kReal, per_ray).optional().gradient(grad_rays.tmin);
    t.input("tmax", rays.tmax, kReal, per_ray).optional().gradient(grad_rays.tmax);
    if (kRenders) t.input("world_to_camera", world_to_camera, kReal, "N 4 4");
    else t.input("bvh", bvh, Dtype::Int32, "1 P 16").optional();
    t.input("screen_probe", screen_probe, kReal, kRenders ? "N P 2" : "P 2")
        .optional()
        .gradient(adjoint.grad_screen);
    t.input("projections", adjoint.projections, kReal, kRenders ? "N 4 4" : "M 4 4")
        .required_with("screen_probe");

    const auto& [color, opacity, depth, distortion] = outputs.integrals;
    const EllipsoidIntegrals<Array>& incoming = adjoint.grad_integrals;
    t.output("color", color, kReal, vectors).saved().gradient(incoming.color);
    t.output("opacity", opacity, kReal, per_ray).saved().gradient(incoming.opacity);
    t.output("depth", depth, kReal, per_ray).optional().saved().gradient(incoming.depth);
    t.output("distortion", distortion, kReal, per_ray)
        .optional()
        .saved()
        .gradient(incoming.distortion);
    t.output("touch_counts", outputs.touch_counts, Dtype::Int32, kRenders ? "N P" : "P").optional();
    t.output("ray_events", outputs.ray_events, Dtype::Int32, per_ray).optional();
    t.residual("ends", outputs.ends, kReal, per_ray);
  }

  void validate(const Checks& check) const {
    if (options.moments != EllipsoidMoments::Exact &&
        (kRenders || rays.tmin || rays.tmax || !std::isfinite(options.tmin))) {
      check.fail("EVER's distortion needs tracing, with one finite `tmin` and one `tmax`");
    }
    if (ray_count() > kMaxRays) check.fail("there are more than 2^32 rays; split them");
    if (!kRenders) {
      if (screen_probe && check["M"] == 0) check.fail("`projections` must hold a matrix");
      return;
    }
    if (options.tmin < 0) {
      check.fail("`tmin` must not be negative, but is " + to_text(options.tmin) +
                 "; trace_ellipsoids can look behind an origin");
    }
    if (check["N"] * check["P"] > kMaxRows) {
      check.fail("views times primitives is more than 2^30; render fewer views at a time");
    }
    if (check["N"] * divide_up(check["H"], kTileSize) * divide_up(check["W"], kTileSize) >
        kMaxTiles) {
      check.fail("there are more than 2^29 tiles of 8 x 8 pixels; render fewer views at a time");
    }
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      schedule(context,
               Forward<Real>{typed_scene<Real>(), typed_rays<Real>(), options.moments,
                             static_cast<Real>(options.min_transmittance),
                             pointers<Real>(outputs.integrals), pointer<Real>(outputs.ends),
                             pointer<int32_t>(outputs.ray_events),
                             pointer<int32_t>(outputs.touch_counts)});
    });
  }

  void backward(const Context& context, const Checks& check) const {
    const auto& [color, opacity, depth, distortion] = outputs.integrals;
    const EllipsoidIntegrals<Array> integrals{color, opacity, depth, distortion};
    const EllipsoidIntegrals<Array>& incoming = adjoint.grad_integrals;
    if ((incoming.depth || incoming.distortion) && !(depth && distortion)) {
      check.fail("a gradient of `depth` or of `distortion` needs both from the forward pass");
    }
    with_real(check.real(), [&]<class Real>() {
      schedule(context, Backward<Real>{
                            typed_scene<Real>(), typed_rays<Real>(), options.moments,
                            pointers<Real>(integrals), pointers<Real>(adjoint.grad_integrals),
                            pointer<Real>(outputs.ends), pointer<Real>(adjoint.projections),
                            adjoint.grad_screen ? adjoint.projections.shape[0] : 0,
                            pointers<Real>(adjoint.grad_ellipsoids),
                            pointers<Real>(adjoint.grad_rays), pointer<Real>(adjoint.grad_screen)});
    });
  }

  [[nodiscard]] int64_t ray_count() const { return rays.directions.shape.count() / 3; }

  template <class Real>
  [[nodiscard]] Scene<Real> typed_scene() const {
    return {pointers<Real>(scene), scene.means.shape[0], kRenders ? rays.origins.shape[0] : 1,
            static_cast<int>(scene.features.shape[-2]), scene.features.shape.rank() == 4};
  }

  template <class Real>
  [[nodiscard]] Rays<Real> typed_rays() const {
    const backlit::Shape& shape = rays.directions.shape;
    // Rays to trace are taken for an image if tiles would waste little of it.
    const bool is_image =
        kRenders || (shape.rank() > 2 && shape[-2] >= 4 * kTileSize && shape[-3] >= kTileSize / 2);
    const int64_t width = is_image ? shape[-2] : kTileSize;
    return {pointers<Real>(rays),
            static_cast<Real>(options.tmin),
            static_cast<Real>(options.tmax),
            ray_count(),
            kRenders ? shape[1] : divide_up(ray_count(), width),
            width,
            kRenders};
  }

  template <class Real, template <class> class Problem>
  void schedule(const Context& context, const Problem<Real>& problem) const {
    on_backend(context, [&](auto& backend) {
      if constexpr (kRenders) render(backend, problem, world_to_camera.as<Real>());
      else trace(backend, problem, pointer<BvhNode>(bvh));
    });
  }
};

using Trace = Integrate<Path::Trace>;
using Render = Integrate<Path::Render>;

struct Bounds {
  static constexpr auto kName = "ellipsoid_bounds";
  Array means, scales, quats;
  MutableArray bounds;

  void declare(Table& t) const {
    t.input("means", means, kReal, "P 3");
    t.input("scales", scales, kReal, "P 3");
    t.input("quats", quats, kReal, "P 4");
    t.limit("P", kMaxRows);
    t.output("bounds", bounds, Dtype::Float32, "P 2 3");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const Scene<Real> scene{
          {means.as<Real>(), scales.as<Real>(), quats.as<Real>()}, check["P"], 1};
      on_backend(context, [&](auto& backend) { bound(backend, scene, bounds.as<Aabb>()); });
    });
  }
};

const Registration<Trace, Render, Bounds> kRegistration;

}  // namespace
}  // namespace ellipsoids

void trace_ellipsoids(const Context& context, const Ellipsoids& scene, const EllipsoidRays& rays,
                      const Array& bvh, const EllipsoidOptions& options,
                      const EllipsoidOutputs& outputs) {
  run_forward(context, ellipsoids::Trace{scene, rays, bvh, {}, options, outputs});
}

void trace_ellipsoids_backward(const Context& context, const Ellipsoids& scene,
                               const EllipsoidRays& rays, const Array& bvh,
                               const EllipsoidOptions& options, const EllipsoidBackward& backward) {
  run_backward(context, ellipsoids::Trace{scene, rays, bvh, {}, options}.with(backward));
}

void render_ellipsoids(const Context& context, const Ellipsoids& scene, const EllipsoidRays& rays,
                       const Array& world_to_camera, const EllipsoidOptions& options,
                       const EllipsoidOutputs& outputs) {
  run_forward(context, ellipsoids::Render{scene, rays, {}, world_to_camera, options, outputs});
}

void render_ellipsoids_backward(const Context& context, const Ellipsoids& scene,
                                const EllipsoidRays& rays, const Array& world_to_camera,
                                const EllipsoidOptions& options,
                                const EllipsoidBackward& backward) {
  run_backward(context,
               ellipsoids::Render{scene, rays, {}, world_to_camera, options}.with(backward));
}

void ellipsoid_bounds(const Context& context, const Array& means, const Array& scales,
                      const Array& quats, const MutableArray& bounds) {
  run_forward(context, ellipsoids::Bounds{means, scales, quats, bounds});
}

}  // namespace backlit
