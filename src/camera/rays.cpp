// The checks of casting rays.
#include "camera/rays.h"

#include "core/checks.h"
#include "core/pointwise.h"

namespace backlit {
namespace {

Checks check_cameras(const Context& context, const Cameras& cameras, Lens lens) {
  Checks check("camera_rays", context);
  check.array("world_to_camera", cameras.world_to_camera, kReal, "N 4 4");
  check.array("intrinsics", cameras.intrinsics, kReal, "N 4");
  check.optional("lens_coefficients", cameras.lens_coefficients, kReal, "N C");
  if (cameras.lens_coefficients) {
    if (lens == Lens::Pinhole) check.fail("`lens_coefficients` need a `lens` other than pinhole");
    check.at_most("C", lens == Lens::Fisheye ? 4 : camera::kMaxLensCoefficients);
  }
  return check;
}

/// `image` has the shape [N, H, W, ...], or is absent if no pixel matters.
template <class Real>
camera::CameraBatch<Real> batch(const Cameras& cameras, Lens lens, const Array& image) {
  const auto& [world_to_camera, intrinsics, coefficients, jitter] = cameras;
  return {{world_to_camera.as<Real>(), intrinsics.as<Real>(), coefficients.as<Real>(),
           jitter.as<Real>()},
          lens,
          coefficients ? static_cast<int>(coefficients.shape[1]) : 0,
          world_to_camera.shape[0],
          image ? image.shape[1] : 0,
          image ? image.shape[2] : 0};
}

}  // namespace

void camera_rays(const Context& context, const Cameras& cameras, Lens lens,
                 const MutableArray& origins, const MutableArray& directions,
                 const MutableArray& projections) {
  Checks check = check_cameras(context, cameras, lens);
  check.array("origins", origins, kReal, "N 3");
  check.array("directions", directions, kReal, "N H W 3");
  check.optional("jitter", cameras.jitter, kReal, "N H W 2");
  check.optional("projections", projections, kReal, "N 4 4");
  with_real(check.real(), [&]<class Real>() {
    const camera::CastRays<Real> work{batch<Real>(cameras, lens, directions), origins.as<Real>(),
                                      directions.as<Real>(), projections.as<Real>()};
    on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
  });
}

void camera_rays_backward(const Context& context, const Cameras& cameras, Lens lens,
                          const Array& grad_origins, const Array& grad_directions,
                          const CameraArrays<MutableArray>& grad_cameras) {
  const CameraArrays<MutableArray>& grad = grad_cameras;
  Checks check = check_cameras(context, cameras, lens);
  check.optional("grad_origins", grad_origins, kReal, "N 3");
  check.optional("grad_directions", grad_directions, kReal, "N H W 3");
  check.optional("jitter", cameras.jitter, kReal, "N H W 2");
  check.gradient("grad_world_to_camera", grad.world_to_camera, cameras.world_to_camera);
  check.gradient("grad_intrinsics", grad.intrinsics, cameras.intrinsics);
  check.gradient("grad_lens_coefficients", grad.lens_coefficients, cameras.lens_coefficients);
  check.gradient("grad_jitter", grad.jitter, cameras.jitter);
  with_real(check.real(), [&]<class Real>() {
    const camera::CastRaysBackward<Real> work{
        batch<Real>(cameras, lens, grad_directions),
        grad_origins.as<Real>(),
        grad_directions.as<Real>(),
        {grad.world_to_camera.as<Real>(), grad.intrinsics.as<Real>(),
         grad.lens_coefficients.as<Real>(), grad.jitter.as<Real>()}};
    on_backend(context, [&](auto& backend) {
      if (grad.jitter && !grad_directions) {
        backend.fill_bytes(grad.jitter.as<Real>(), 0, grad.jitter.bytes());
      }
      run_pointwise(backend, work);
    });
  });
}

}  // namespace backlit
