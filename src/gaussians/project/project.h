// One Gaussian in one view: projecting it, culling it and colouring it.
#pragma once

#include "backlit/gaussians.h"
#include "camera/batch.h"
#include "gaussians/project/ewa.h"
#include "harmonics/harmonics.h"

namespace backlit::gaussians {

/// The Gaussians, the cameras and the options of a call.
template <class Real>
struct Scene : GaussianArrays<const Real*> {
  int64_t count;
  int stored, used;  ///< Of each Gaussian's harmonics. Otherwise both are the channels.
  bool has_harmonics, colors_per_view;

  camera::Batch<Real> cameras;
  Vec2<Real> screen;
  Real near, far, min_radius;
  ScreenFilter<Real> filter;
  SplatDepth depth;
  SplatExtent extent;

  /// The usual calls have kernels of their own, in which these are constants.
  [[nodiscard]] bool is_plain_pinhole() const {
    return cameras.models.lens == Lens::Pinhole && this->covariances == nullptr;
  }
  BACKLIT_HD void assume_plain_pinhole() {
    cameras.models.lens = Lens::Pinhole;
    cameras.models.coefficient_count = 0;
    this->covariances = nullptr;
  }
  [[nodiscard]] bool is_cubic() const { return has_harmonics && stored == 16 && used == 16; }
  BACKLIT_HD void assume_cubic() {
    has_harmonics = true;
    stored = used = 16;
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> mean(int64_t i) const { return load_row<3>(this->means, i); }

  [[nodiscard]] BACKLIT_HD ScaledAxes<Real> scaled_axes(int64_t i) const {
    return {load_row<3>(this->scales, i), Rotation<Real>(load_row<4>(this->quats, i))};
  }

  [[nodiscard]] BACKLIT_HD Covariance<Real> covariance(int64_t i) const {
    return Covariance<Real>::of_upper_triangle(this->covariances + 9 * i);
  }

  [[nodiscard]] BACKLIT_HD int64_t color_row(int64_t view, int64_t i) const {
    return colors_per_view ? view * count + i : i;
  }

  [[nodiscard]] BACKLIT_HD sh::Coefficients<Real> coefficients(int64_t view, int64_t i) const {
    return {this->features, color_row(view, i), stored, used};
  }

  [[nodiscard]] BACKLIT_HD Normalized<Real, 3> view_direction(int64_t view, int64_t i) const {
    return Normalized<Real, 3>(mean(i) - cameras.pose(view).position());
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> color(int64_t view, int64_t i) const {
    Vec3<Real> value{};
    if (has_harmonics) {
      const Vec3<Real> direction = view_direction(view, i).unit;
      return max(sh::color<sh::kMaxDegree>(coefficients(view, i), direction), value);
    }
    BACKLIT_UNROLL
    for (int k = 0; k < 3; ++k) {
      if (k < stored) value[k] = this->features[color_row(view, i) * stored + k];
    }
    return value;
  }
};

/// The camera, linearised at a Gaussian's centre.
template <class Real>
class Linearization {
 public:
  BACKLIT_HD Linearization(const Scene<Real>& scene, int64_t view, const Vec3<Real>& mean)
      : pose_(scene.cameras.pose(view)),
        model_(scene.cameras.models[view]),
        mean_(mean),
        point_(pose_.to_camera(mean)),
        anchor_(point_) {
    const camera::Projection<Real> projection = model_.project(point_);
    pixel_ = projection.pixel;
    jacobian_ = projection.jacobian;
    visible_ = point_.z >= scene.near && point_.z <= scene.far && is_finite(point_.z) &&
               is_finite(pixel_) && (projection.visible || model_.lens() == Lens::Orthographic);
    if (model_.lens() != Lens::Pinhole && model_.lens() != Lens::OpenCv) return;

    // Far to the side of the picture, a perspective's Jacobian would smear a splat all over it.
    constexpr Real kMargin = 0.15;
    BACKLIT_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Real pixel = model_.focal()[axis] * point_[axis] / point_.z + model_.centre()[axis];
      const Real limited =
          clamp(pixel, -kMargin * scene.screen[axis], (1 + kMargin) * scene.screen[axis]);
      clamped_[axis] = limited != pixel;
      if (clamped_[axis]) {
        anchor_[axis] = (limited - model_.centre()[axis]) / model_.focal()[axis] * point_.z;
      }
    }
    if (clamped_.x || clamped_.y) jacobian_ = model_.project(anchor_).jacobian;
  }

  [[nodiscard]] BACKLIT_HD bool is_visible() const { return visible_; }
  [[nodiscard]] BACKLIT_HD const Vec2<Real>& pixel() const { return pixel_; }
  [[nodiscard]] BACKLIT_HD Real depth() const { return point_.z; }

  /// From offsets in the world to offsets in pixels.
  [[nodiscard]] BACKLIT_HD Mat2x3<Real> matrix() const {
    return map_rows(pose_.linear.transposed(), jacobian_);
  }

  /// Adds to the camera's gradient, and returns the mean's.
  BACKLIT_HD Vec3<Real> backward(const Vec2<Real>& grad_pixel, Real grad_depth,
                                 const Mat2x3<Real>& grad_matrix,
                                 camera::CameraGradient<Real>& grad) const {
    const auto at_point = model_.project_backward(point_, grad_pixel);
    auto at_anchor = model_.project_backward(anchor_, {}, map_rows(pose_.linear, grad_matrix));
    BACKLIT_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      if (!clamped_[axis]) continue;
      // The anchor lies on a border of the margin, which moves with the intrinsics.
      const Real grad_anchor = at_anchor.point[axis];
      at_anchor.point[axis] = 0;
      at_anchor.point.z += grad_anchor * anchor_[axis] / point_.z;
      at_anchor.intrinsics[axis] -= grad_anchor * anchor_[axis] / model_.focal()[axis];
      at_anchor.intrinsics[2 + axis] -= grad_anchor * point_.z / model_.focal()[axis];
    }
    const Vec3<Real> grad_point = at_point.point + at_anchor.point + Vec3<Real>{0, 0, grad_depth};

    grad.calibration.intrinsics += at_point.intrinsics + at_anchor.intrinsics;
    grad.calibration.lens_coefficients += at_point.lens_coefficients + at_anchor.lens_coefficients;
    grad.pose += pose_.backward(mean_, 1, grad_point) +
                 pose_.backward(grad_matrix.x, 0, jacobian_.x) +
                 pose_.backward(grad_matrix.y, 0, jacobian_.y);
    return pose_.linear.transposed() * grad_point;
  }

 private:
  camera::Pose<Real> pose_;
  camera::Model<Real> model_;
  Vec3<Real> mean_, point_;
  Vec3<Real> anchor_;  ///< Where the Jacobian is taken.
  Vec2<bool> clamped_{};
  Vec2<Real> pixel_;
  Mat2x3<Real> jacobian_;
  bool visible_;
};

/// Gaussian i in one view.
template <class Real>
struct Projected {
  Linearization<Real> camera;
  FilteredSplat<Real> splat;

  BACKLIT_HD Projected(const Scene<Real>& scene, int64_t view, int64_t i)
      : camera(scene, view, scene.mean(i)),
        splat(flatten(scene, i, camera.matrix()), scene.opacities[i], scene.filter) {}

  /// Half the sides of its box in whole pixels, or zeros if it is culled.
  [[nodiscard]] BACKLIT_HD Vec2<int32_t> radii(const Scene<Real>& scene) const {
    constexpr Real kMostDeviations = 3.33;
    const Footprint<Real>& footprint = splat.footprint();
    if (!camera.is_visible() || !is_finite(bit_cast<Vec4<Real>>(footprint)) || !(footprint.a > 0)) {
      return {};
    }
    if (scene.extent == SplatExtent::Circle) {
      const Real radius = ceil(3 * sqrt(splat.greatest_variance()));
      return saturated({radius, radius});
    }
    if (footprint.opacity < Real(kMinAlpha)) return {};
    const Real reach = min(sqrt(max(footprint.reach_squared(), Real(0))), kMostDeviations);
    const Vec2<Real> radius{ceil(reach * sqrt(splat.variances().x)),
                            ceil(reach * sqrt(splat.variances().y))};
    const Vec2<Real> low = camera.pixel() - radius;
    const Vec2<Real> high = camera.pixel() + radius;
    const bool kept = max(radius.x, radius.y) > scene.min_radius && high.x > 0 && high.y > 0 &&
                      low.x < scene.screen.x && low.y < scene.screen.y;
    return kept ? saturated(radius) : Vec2<int32_t>{};
  }

 private:
  static BACKLIT_HD Vec2<int32_t> saturated(const Vec2<Real>& radii) {
    return cast<int32_t>(min(radii, Vec2<Real>{0x1p30, 0x1p30}));
  }

  static BACKLIT_HD ScreenCovariance<Real> flatten(const Scene<Real>& scene, int64_t i,
                                                   const Mat2x3<Real>& m) {
    if (scene.covariances != nullptr) return scene.covariance(i).project(m);
    const ScaledAxes<Real> shape = scene.scaled_axes(i);
    constexpr Real kNaN = std::numeric_limits<Real>::quiet_NaN();
    return shape.is_valid() ? shape.project(m) : ScreenCovariance<Real>{{kNaN, kNaN, kNaN}, kNaN};
  }
};

template <class Real>
struct Project {
  Scene<Real> scene;
  SplatArrays<Real*> out;
  int32_t* radii;

  BACKLIT_HD void operator()(int64_t row) const {
    const int64_t view = static_cast<uint32_t>(row) / static_cast<uint32_t>(scene.count);
    const int64_t i = row - view * scene.count;
    const Projected<Real> projected(scene, view, i);
    const Vec2<int32_t> radius = projected.radii(scene);

    Vec2<Real> pixel{};
    Vec4<Real> footprint{};
    Vec4<Real> color_and_depth{};
    Vec3<Real> conic{};
    Real z = 0;
    if (!is_zero(radius)) {
      pixel = projected.camera.pixel();
      footprint = bit_cast<Vec4<Real>>(projected.splat.footprint());
      conic = projected.splat.conic();
      z = projected.camera.depth();
      const auto [red, green, blue] = scene.color(view, i);
      color_and_depth = {red, green, blue, scene.depth == SplatDepth::Inverse ? 1 / z : z};
    }
    store_row(radii, row, radius);
    store_row(out.means2d, row, pixel);
    store_row(out.splats, 2 * row, footprint);
    store_row(out.splats, 2 * row + 1, color_and_depth);
    out.depths[row] = z;
    if (out.conics != nullptr) store_row(out.conics, row, conic);
  }
};

template <class Real>
void schedule(Cpu& cpu, const Project<Real>& project);
template <class Real>
void schedule(Cuda& cuda, const Project<Real>& project);

}  // namespace backlit::gaussians
