// The operators that cast rays and project points.
#include "backlit/camera.h"

#include "camera/projection.h"
#include "camera/rays.h"
#include "camera/tables.h"
#include "core/operator.h"
#include "core/pointwise.h"

namespace backlit {
namespace camera {

void declare_cameras(Table& t, const Cameras& cameras, const Lens& lens,
                     const CameraArrays<MutableArray>& grad) {
  t.option("lens", lens, {"pinhole", "opencv", "fisheye", "orthographic"});
  t.input("world_to_camera", cameras.world_to_camera, kReal, "N 4 4")
      .gradient(grad.world_to_camera);
  t.input("intrinsics", cameras.intrinsics, kReal, "N 4").gradient(grad.intrinsics);
  t.input("lens_coefficients", cameras.lens_coefficients, kReal, "N L")
      .optional()
      .gradient(grad.lens_coefficients);
}

void validate_cameras(const Checks& check, const Cameras& cameras, Lens lens) {
  if (!cameras.lens_coefficients) return;
  if (lens == Lens::Pinhole || lens == Lens::Orthographic) {
    check.fail("`lens_coefficients` need a `lens` other than pinhole or orthographic");
  }
  check.at_most("L", lens == Lens::Fisheye ? 4 : kMaxLensCoefficients);
}

namespace {

template <class Real>
CameraTangents<Real> tangents_of(const CameraArrays<MutableArray>& arrays, Lens lens) {
  return {
      Batch<Real>::of({arrays.world_to_camera, arrays.intrinsics, arrays.lens_coefficients}, lens)};
}

struct CameraRays {
  static constexpr auto kName = "camera_rays";
  Cameras cameras;
  Lens lens;
  MutableArray origins, directions, projections;
  Array grad_origins, grad_directions;
  CameraArrays<MutableArray> grad_cameras;
  std::optional<int> height, width;

  void declare(Table& t) const {
    t.option("height", height).binds("H");
    t.option("width", width).binds("W");
    declare_cameras(t, cameras, lens, grad_cameras);
    t.input("jitter", cameras.jitter, kReal, "N H W 2").optional().gradient(grad_cameras.jitter);
    t.output("origins", origins, kReal, "N 3")
        .shape_if("lens", Lens::Orthographic, "N H W 3")
        .gradient(grad_origins);
    t.output("directions", directions, kReal, "N H W 3").gradient(grad_directions);
    t.output("projections", projections, kReal, "N 4 4").optional();
  }

  void validate(const Checks& check) const { validate_cameras(check, cameras, lens); }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const CastRays<Real> work{film_of<Real>(directions), origins.as<Real>(),
                                directions.as<Real>(), projections.as<Real>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    Array image = cameras.jitter ? cameras.jitter : grad_directions;
    if (!image && lens == Lens::Orthographic) image = grad_origins;
    with_real(check.real(), [&]<class Real>() {
      const auto film = film_of<Real>(image);
      const CastRaysBackward<Real> work{film, grad_origins.as<Real>(), grad_directions.as<Real>(),
                                        grad_cameras.jitter.as<Real>(),
                                        StoreGradients<Real>::of(grad_cameras, film.cameras)};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const CastRaysTangent<Real> work{
          film_of<Real>(grad_directions), tangents_of<Real>(grad_cameras, lens),
          grad_cameras.jitter.as<Real>(), output_tangent<Real>(grad_origins),
          output_tangent<Real>(grad_directions)};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  /// `image` has the shape [N, H, W, ...], or is absent if no pixel matters.
  template <class Real>
  [[nodiscard]] Film<Real> film_of(const Array& image) const {
    return {Batch<Real>::of(cameras, lens), cameras.jitter.as<Real>(), image ? image.shape[1] : 0,
            image ? image.shape[2] : 0};
  }
};

struct PointProjection {
  static constexpr auto kName = "project_points";
  Cameras cameras;
  Lens lens;
  Array points;
  MutableArray pixels, depths, visible;
  Array grad_pixels, grad_depths;
  CameraArrays<MutableArray> grad_cameras;
  MutableArray grad_points;

  void declare(Table& t) const {
    declare_cameras(t, cameras, lens, grad_cameras);
    t.input("points", points, kReal, "N P 3").gradient(grad_points);
    t.output("pixels", pixels, kReal, "N P 2").gradient(grad_pixels);
    t.output("depths", depths, kReal, "N P").gradient(grad_depths);
    t.output("visible", visible, Dtype::Int32, "N P");
  }

  void validate(const Checks& check) const {
    validate_cameras(check, cameras, lens);
    if (cameras.jitter || grad_cameras.jitter) check.fail("`jitter` applies to rays only");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const ProjectPoints<Real> work{viewed_points<Real>(), pixels.as<Real>(), depths.as<Real>(),
                                     visible.as<int32_t>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto viewed = viewed_points<Real>();
      const ProjectPointsBackward<Real> work{
          viewed, grad_pixels.as<Real>(), grad_depths.as<Real>(), grad_points.as<Real>(),
          StoreGradients<Real>::of(grad_cameras, viewed.cameras)};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const ProjectPointsTangent<Real> work{
          viewed_points<Real>(), tangents_of<Real>(grad_cameras, lens), grad_points.as<Real>(),
          output_tangent<Real>(grad_pixels), output_tangent<Real>(grad_depths)};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  template <class Real>
  [[nodiscard]] ViewedPoints<Real> viewed_points() const {
    return {Batch<Real>::of(cameras, lens), points.as<Real>(), points.shape[1]};
  }
};

const Registration<CameraRays, PointProjection> kRegistration;

}  // namespace
}  // namespace camera

void camera_rays(const Context& context, const Cameras& cameras, Lens lens,
                 const MutableArray& origins, const MutableArray& directions,
                 const MutableArray& projections) {
  run_forward(context, camera::CameraRays{cameras, lens, origins, directions, projections});
}

void camera_rays_backward(const Context& context, const Cameras& cameras, Lens lens,
                          const Array& grad_origins, const Array& grad_directions,
                          const CameraArrays<MutableArray>& grad_cameras) {
  run_backward(
      context,
      camera::CameraRays{cameras, lens, {}, {}, {}, grad_origins, grad_directions, grad_cameras});
}

void project_points(const Context& context, const Cameras& cameras, Lens lens, const Array& points,
                    const MutableArray& pixels, const MutableArray& depths,
                    const MutableArray& visible) {
  run_forward(context, camera::PointProjection{cameras, lens, points, pixels, depths, visible});
}

void project_points_backward(const Context& context, const Cameras& cameras, Lens lens,
                             const Array& points, const Array& grad_pixels,
                             const Array& grad_depths,
                             const CameraArrays<MutableArray>& grad_cameras,
                             const MutableArray& grad_points) {
  run_backward(
      context,
      camera::PointProjection{
          cameras, lens, points, {}, {}, {}, grad_pixels, grad_depths, grad_cameras, grad_points});
}

}  // namespace backlit
