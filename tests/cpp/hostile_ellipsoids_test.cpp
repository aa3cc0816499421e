#include "backlit/ellipsoids.h"
#include "hostile.h"

namespace backlit {
namespace {

class HostileEllipsoids : public Hostile {
 protected:
  /// `tree_or_poses` is the fourth argument of both functions.
  template <class Forward, class Backward>
  void integrate(Forward forward, Backward backward, const EllipsoidRays& rays,
                 const Array& tree_or_poses) {
    const int count = pick(0, 80);
    const int degree = pick(0, 3);
    const Ellipsoids scene{reals({count, 3}), reals({count, 3}, 0.05F, 1), reals({count, 4}),
                           reals({count}, 0, 1), reals({count, (degree + 1) * (degree + 1), 3})};
    const Shape image{2, 5, 9};
    const EllipsoidOutputs outputs{
        {output({2, 5, 9, 3}), output(image), output(image), output(image)}, output(image)};
    forward(context, scene, rays, tree_or_poses, {}, outputs);

    const auto& [color, opacity, depth, distortion] = outputs.integrals;
    backward(context, scene, rays, tree_or_poses, {},
             {.integrals = {color, opacity, depth, distortion},
              .ends = outputs.ends,
              .grad_integrals = {reals(color.shape), reals(image), reals(image), reals(image)},
              .grad_ellipsoids = {gradient_of(scene.means), gradient_of(scene.scales),
                                  gradient_of(scene.quats), gradient_of(scene.densities),
                                  gradient_of(scene.features)},
              .grad_rays = {gradient_of(rays.origins), gradient_of(rays.directions),
                            gradient_of(rays.tmin), gradient_of(rays.tmax)}});
  }
};

TEST_F(HostileEllipsoids, AreTraced) {
  repeat([&] {
    const EllipsoidRays rays{reals({2, 5, 9, 3}, -2, 2), reals({2, 5, 9, 3}), reals({2, 5, 9}),
                             reals({2, 5, 9}, 0, 5)};
    integrate(trace_ellipsoids, trace_ellipsoids_backward, rays, {});
  });
}

TEST_F(HostileEllipsoids, AreRendered) {
  repeat([&] {
    const auto lens = static_cast<Lens>(pick(0, 2));
    const Cameras cameras{reals({2, 4, 4}), reals({2, 4}, 3, 8),
                          lens == Lens::Pinhole ? Array() : reals({2, 4}, -0.1F, 0.1F)};
    const MutableArray origins = output({2, 3});
    const MutableArray directions = output({2, 5, 9, 3});
    camera_rays(context, cameras, lens, origins, directions, {});
    camera_rays_backward(context, cameras, lens, reals(origins.shape), reals(directions.shape),
                         {gradient_of(cameras.world_to_camera), gradient_of(cameras.intrinsics),
                          gradient_of(cameras.lens_coefficients)});
    integrate(render_ellipsoids, render_ellipsoids_backward, {origins, directions},
              cameras.world_to_camera);
  });
}

}  // namespace
}  // namespace backlit
