// The rays of a batch of cameras, and their gradients in pose, intrinsics and lens.
#pragma once

#include "camera/batch.h"

namespace backlit::camera {

/// The pixels of a batch of cameras.
template <class Real>
struct Film {
  Batch<Real> cameras;
  const Real* jitter;
  int64_t height, width;

  [[nodiscard]] BACKLIT_HD int64_t pixels() const { return height * width; }

  /// Parallel rays have an origin each. Others share their camera's.
  [[nodiscard]] BACKLIT_HD bool is_parallel() const {
    return cameras.models.lens == Lens::Orthographic;
  }

  /// Where the ray of a view's `pixel`th pixel crosses the picture.
  [[nodiscard]] BACKLIT_HD Vec2<Real> position(int64_t view, int64_t pixel) const {
    const int64_t y = pixel / width;
    Vec2<Real> offset{Real(0.5), Real(0.5)};
    if (jitter != nullptr) offset += load_row<2>(jitter, view * pixels() + pixel);
    return Vec2<Real>{static_cast<Real>(pixel - y * width), static_cast<Real>(y)} + offset;
  }
};

/// An item per pixel. The first few also see to a camera each.
template <class Real>
struct CastRays {
  Film<Real> film;
  Real* origins;
  Real* directions;
  Real* projections;

  BACKLIT_HD void operator()(int64_t i) const {
    const Batch<Real>& cameras = film.cameras;
    if (i < cameras.views && !film.is_parallel()) store_row(origins, i, cameras.pose(i).position());
    if (i < cameras.views && projections != nullptr) store_projection(i);
    if (film.pixels() == 0) return;

    const int64_t view = i / film.pixels();
    const Model<Real> model = cameras.models[view];
    const Pose<Real> pose = cameras.pose(view);
    const Mat3<Real> to_world = pose.linear.inverse();
    Vec2<Real> ideal;
    const bool seen = model.unproject(film.position(view, i - view * film.pixels()), ideal);
    const LocalRay<Real> ray = seen ? model.ray(ideal) : LocalRay<Real>{};
    store_row(directions, i, Normalized<Real, 3>(to_world * ray.direction).unit);
    if (film.is_parallel()) store_row(origins, i, to_world * (ray.origin - pose.translation));
  }

  BACKLIT_HD void store_projection(int64_t view) const {
    const auto [fx, fy, cx, cy] = load_row<4>(film.cameras.models.intrinsics, view);
    const Real* m = film.cameras.world_to_camera + 16 * view;
    for (int i = 0; i < 4; ++i) {
      const Real one = i == 3 ? 1 : 0;
      // Parallel rays are those of a pinhole that is very far away.
      const Real w = film.is_parallel() ? one + Real(0x1p-40) * m[8 + i] : m[8 + i];
      store_row(projections, 4 * view + i,
                Vec4<Real>{fx * m[i] + cx * w, fy * m[4 + i] + cy * w, w, one});
    }
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, film.cameras.views * max<int64_t>(film.pixels(), 1), *this);
  }
};

/// The adjoint of one camera's rays. They solve W o + t = local origin and W d = local direction.
template <class Real>
class RayAdjoint {
 public:
  BACKLIT_HD RayAdjoint(const Film<Real>& film, int64_t view)
      : model_(film.cameras.models[view]),
        pose_(film.cameras.pose(view)),
        to_world_(pose_.linear.inverse()) {}

  /// For the origin that all rays share, unless they are parallel.
  BACKLIT_HD void centre(const Vec3<Real>& grad, CameraGradient<Real>& sum) const {
    sum.pose -= pose_.backward(pose_.position(), 1, to_world_.transposed() * grad);
  }

  /// For the ray through a position in the picture, whose gradient it returns.
  BACKLIT_HD Vec2<Real> ray(const Vec2<Real>& position, const Vec3<Real>& grad_origin,
                            const Vec3<Real>& grad_unit, CameraGradient<Real>& sum) const {
    Vec2<Real> ideal;
    if ((is_zero(grad_origin) && is_zero(grad_unit)) || !model_.unproject(position, ideal))
      return {};
    const LocalRay<Real> local = model_.ray(ideal);
    const Vec3<Real> direction = to_world_ * local.direction;
    const Mat3<Real> to_camera = to_world_.transposed();
    const LocalRay<Real> grad{to_camera * grad_origin,
                              to_camera * Normalized<Real, 3>(direction).backward(grad_unit)};
    sum.pose -= pose_.backward(direction, 0, grad.direction);
    if (!is_zero(grad_origin)) {
      sum.pose -= pose_.backward(to_world_ * (local.origin - pose_.translation), 1, grad.origin);
    }
    return model_.unproject_backward(position, ideal, model_.ray_backward(ideal, grad),
                                     sum.calibration);
  }

 private:
  Model<Real> model_;
  Pose<Real> pose_;
  Mat3<Real> to_world_;
};

/// An item sums every `kItemsPerView`th pixel of a view, which keeps the atomics few.
template <class Real>
struct CastRaysBackward {
  static constexpr int64_t kItemsPerView = 8192;

  Film<Real> film;
  const Real* grad_origins;
  const Real* grad_directions;
  Real* grad_jitter;
  StoreGradients<Real> grad_cameras;
  Accumulator<Real> sums;

  BACKLIT_HD void operator()(int64_t item) const {
    const int64_t view = item / kItemsPerView;
    const int64_t first = item % kItemsPerView;
    const RayAdjoint<Real> adjoint(film, view);
    CameraGradient<Real> sum;
    if (first == 0 && !film.is_parallel()) adjoint.centre(row(grad_origins, view), sum);
    for (int64_t pixel = first; pixel < film.pixels(); pixel += kItemsPerView) {
      const int64_t index = view * film.pixels() + pixel;
      const Vec3<Real> grad_origin = film.is_parallel() ? row(grad_origins, index) : Vec3<Real>{};
      const Vec2<Real> grad_position =
          adjoint.ray(film.position(view, pixel), grad_origin, row(grad_directions, index), sum);
      if (grad_jitter != nullptr) store_row(grad_jitter, index, grad_position);
    }
    sum.add_to(sums, view);
  }

  template <class Backend>
  void run(Backend& backend) const {
    const int64_t views = film.cameras.views;
    sum_over_cameras(backend, *this, views, views * kItemsPerView, grad_cameras);
  }

 private:
  static BACKLIT_HD Vec3<Real> row(const Real* gradient, int64_t index) {
    return gradient != nullptr ? load_row<3>(gradient, index) : Vec3<Real>{};
  }
};

/// Its items are those of `CastRays`.
template <class Real>
struct CastRaysTangent {
  Film<Real> film;
  CameraTangents<Real> camera_tangents;
  const Real* jitter_tangents;
  Real* origins;
  Real* directions;

  BACKLIT_HD void operator()(int64_t i) const {
    BACKLIT_DO_NOT_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Vec3<Real> unit = one_hot<Real, 3>(axis);
      if (i < film.cameras.views && !film.is_parallel()) {
        CameraGradient<Real> row;
        RayAdjoint<Real>(film, i).centre(unit, row);
        origins[3 * i + axis] = camera_tangents(i, row);
      }
      if (film.pixels() == 0) continue;
      directions[3 * i + axis] = of_ray(i, {}, unit);
      if (film.is_parallel()) origins[3 * i + axis] = of_ray(i, unit, {});
    }
  }

  [[nodiscard]] BACKLIT_HD Real of_ray(int64_t i, const Vec3<Real>& origin,
                                       const Vec3<Real>& direction) const {
    const int64_t view = i / film.pixels();
    CameraGradient<Real> row;
    const Vec2<Real> in_position =
        RayAdjoint<Real>(film, view)
            .ray(film.position(view, i - view * film.pixels()), origin, direction, row);
    return camera_tangents(view, row) +
           (jitter_tangents != nullptr ? dot(in_position, load_row<2>(jitter_tangents, i)) : 0);
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, film.cameras.views * max<int64_t>(film.pixels(), 1), *this);
  }
};

}  // namespace backlit::camera
