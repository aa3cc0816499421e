#include "backlit/ellipsoids.h"

#include "arguments.h"

namespace backlit::bindings {
namespace {

Ellipsoids scene(const Arguments& a) {
  return {a["means"], a["scales"], a["quats"], a["densities"], a["features"]};
}

EllipsoidRays rays(const Arguments& a) {
  return {a["origins"], a["directions"], a["tmin"], a["tmax"]};
}

EllipsoidOptions options(const Arguments& a) {
  return {a.real("tmin"), a.real("tmax"), a.real("min_transmittance"),
          a.choice<EllipsoidMoments>("moments")};
}

EllipsoidOutputs outputs(const Arguments& a) {
  return {{a["color"], a["opacity"], a["depth"], a["distortion"]},
          a["ends"],
          a["ray_events"],
          a["touch_counts"]};
}

EllipsoidBackward backward(const Arguments& a) {
  return {
      {a["color"], a["opacity"], a["depth"], a["distortion"]},
      a["ends"],
      {a["grad_color"], a["grad_opacity"], a["grad_depth"], a["grad_distortion"]},
      {a["grad_means"], a["grad_scales"], a["grad_quats"], a["grad_densities"], a["grad_features"]},
      {a["grad_origins"], a["grad_directions"], a["grad_tmin"], a["grad_tmax"]},
      a["grad_screen_probe"],
      a["projections"]};
}

ShadingOptions shading(const Arguments& a) { return {a.integer("degree"), a.flag("softplus")}; }

Cameras cameras(const Arguments& a) {
  return {a["world_to_camera"], a["intrinsics"], a["lens_coefficients"], a["jitter"]};
}

constexpr EntryPoint kEntryPoints[] = {
    {"trace_ellipsoids",
     [](const Context& context, const Arguments& a) {
       trace_ellipsoids(context, scene(a), rays(a), a["bvh"], options(a), outputs(a));
     }},
    {"trace_ellipsoids_backward",
     [](const Context& context, const Arguments& a) {
       trace_ellipsoids_backward(context, scene(a), rays(a), a["bvh"], options(a), backward(a));
     }},
    {"ellipsoid_bounds",
     [](const Context& context, const Arguments& a) {
       ellipsoid_bounds(context, a["means"], a["scales"], a["quats"], a["bounds"]);
     }},
    {"render_ellipsoids",
     [](const Context& context, const Arguments& a) {
       render_ellipsoids(context, scene(a), rays(a), a["world_to_camera"], options(a), outputs(a));
     }},
    {"render_ellipsoids_backward",
     [](const Context& context, const Arguments& a) {
       render_ellipsoids_backward(context, scene(a), rays(a), a["world_to_camera"], options(a),
                                  backward(a));
     }},
    {"shade_ellipsoids",
     [](const Context& context, const Arguments& a) {
       shade_ellipsoids(context, a["directions"], a["features"], shading(a), a["shaded"]);
     }},
    {"shade_ellipsoids_backward",
     [](const Context& context, const Arguments& a) {
       shade_ellipsoids_backward(context, a["directions"], a["features"], shading(a),
                                 a["grad_shaded"], a["grad_directions"], a["grad_features"]);
     }},
    {"camera_rays",
     [](const Context& context, const Arguments& a) {
       camera_rays(context, cameras(a), a.choice<Lens>("lens"), a["origins"], a["directions"],
                   a["projections"]);
     }},
    {"camera_rays_backward",
     [](const Context& context, const Arguments& a) {
       camera_rays_backward(context, cameras(a), a.choice<Lens>("lens"), a["grad_origins"],
                            a["grad_directions"],
                            {a["grad_world_to_camera"], a["grad_intrinsics"],
                             a["grad_lens_coefficients"], a["grad_jitter"]});
     }},
};

const Registration registration(kEntryPoints);

}  // namespace
}  // namespace backlit::bindings
