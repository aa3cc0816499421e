// The checks of casting rays and projecting points.
#include "backlit/camera.h"

#include "camera/checks.h"
#include "camera/projection.h"
#include "camera/rays.h"
#include "core/pointwise.h"

namespace backlit {
namespace camera {

void check_cameras(Checks& check, const Cameras& cameras, Lens lens) {
  check.array("world_to_camera", cameras.world_to_camera, kReal, "N 4 4");
  check.array("intrinsics", cameras.intrinsics, kReal, "N 4");
  check.optional("lens_coefficients", cameras.lens_coefficients, kReal, "N L");
  if (!cameras.lens_coefficients) return;
  if (lens == Lens::Pinhole || lens == Lens::Orthographic) {
    check.fail("`lens_coefficients` need a `lens` other than pinhole or orthographic");
  }
  check.at_most("L", lens == Lens::Fisheye ? 4 : kMaxLensCoefficients);
}

void check_gradients(Checks& check, const Cameras& cameras,
                     const CameraArrays<MutableArray>& grad) {
  check.gradient("grad_world_to_camera", grad.world_to_camera, cameras.world_to_camera);
  check.gradient("grad_intrinsics", grad.intrinsics, cameras.intrinsics);
  check.gradient("grad_lens_coefficients", grad.lens_coefficients, cameras.lens_coefficients);
  check.gradient("grad_jitter", grad.jitter, cameras.jitter);
}

namespace {

const char* origins_shape(Lens lens) { return lens == Lens::Orthographic ? "N H W 3" : "N 3"; }

/// `image` has the shape [N, H, W, ...], or is absent if no pixel matters.
template <class Real>
Film<Real> film(const Cameras& cameras, Lens lens, const Array& image) {
  return {Batch<Real>::of(cameras, lens), cameras.jitter.as<Real>(), image ? image.shape[1] : 0,
          image ? image.shape[2] : 0};
}

Checks check_points(const Context& context, const Cameras& cameras, Lens lens,
                    const Array& points) {
  Checks check("project_points", context);
  check_cameras(check, cameras, lens);
  check.array("points", points, kReal, "N P 3");
  if (cameras.jitter) check.fail("`jitter` applies to rays only");
  return check;
}

template <class Real>
ViewedPoints<Real> viewed(const Cameras& cameras, Lens lens, const Array& points) {
  return {Batch<Real>::of(cameras, lens), points.as<Real>(), points.shape[1]};
}

}  // namespace
}  // namespace camera

void camera_rays(const Context& context, const Cameras& cameras, Lens lens,
                 const MutableArray& origins, const MutableArray& directions,
                 const MutableArray& projections) {
  Checks check("camera_rays", context);
  camera::check_cameras(check, cameras, lens);
  check.array("origins", origins, kReal, camera::origins_shape(lens));
  check.array("directions", directions, kReal, "N H W 3");
  check.optional("jitter", cameras.jitter, kReal, "N H W 2");
  check.optional("projections", projections, kReal, "N 4 4");
  with_real(check.real(), [&]<class Real>() {
    const camera::CastRays<Real> work{camera::film<Real>(cameras, lens, directions),
                                      origins.as<Real>(), directions.as<Real>(),
                                      projections.as<Real>()};
    on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
  });
}

void camera_rays_backward(const Context& context, const Cameras& cameras, Lens lens,
                          const Array& grad_origins, const Array& grad_directions,
                          const CameraArrays<MutableArray>& grad_cameras) {
  Checks check("camera_rays", context);
  camera::check_cameras(check, cameras, lens);
  check.optional("grad_origins", grad_origins, kReal, camera::origins_shape(lens));
  check.optional("grad_directions", grad_directions, kReal, "N H W 3");
  check.optional("jitter", cameras.jitter, kReal, "N H W 2");
  camera::check_gradients(check, cameras, grad_cameras);

  Array image = cameras.jitter ? cameras.jitter : grad_directions;
  if (!image && lens == Lens::Orthographic) image = grad_origins;
  with_real(check.real(), [&]<class Real>() {
    const auto film = camera::film<Real>(cameras, lens, image);
    const camera::CastRaysBackward<Real> work{
        film, grad_origins.as<Real>(), grad_directions.as<Real>(), grad_cameras.jitter.as<Real>(),
        camera::StoreGradients<Real>::of(grad_cameras, film.cameras)};
    on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
  });
}

void project_points(const Context& context, const Cameras& cameras, Lens lens, const Array& points,
                    const MutableArray& pixels, const MutableArray& depths,
                    const MutableArray& visible) {
  Checks check = camera::check_points(context, cameras, lens, points);
  check.array("pixels", pixels, kReal, "N P 2");
  check.array("depths", depths, kReal, "N P");
  check.array("visible", visible, Dtype::Int32, "N P");
  with_real(check.real(), [&]<class Real>() {
    const camera::ProjectPoints<Real> work{camera::viewed<Real>(cameras, lens, points),
                                           pixels.as<Real>(), depths.as<Real>(),
                                           visible.as<int32_t>()};
    on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
  });
}

void project_points_backward(const Context& context, const Cameras& cameras, Lens lens,
                             const Array& points, const Array& grad_pixels,
                             const Array& grad_depths,
                             const CameraArrays<MutableArray>& grad_cameras,
                             const MutableArray& grad_points) {
  Checks check = camera::check_points(context, cameras, lens, points);
  check.optional("grad_pixels", grad_pixels, kReal, "N P 2");
  check.optional("grad_depths", grad_depths, kReal, "N P");
  check.gradient("grad_points", grad_points, points);
  camera::check_gradients(check, cameras, grad_cameras);
  with_real(check.real(), [&]<class Real>() {
    const auto viewed = camera::viewed<Real>(cameras, lens, points);
    const camera::ProjectPointsBackward<Real> work{
        viewed, grad_pixels.as<Real>(), grad_depths.as<Real>(), grad_points.as<Real>(),
        camera::StoreGradients<Real>::of(grad_cameras, viewed.cameras)};
    on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
  });
}

}  // namespace backlit
