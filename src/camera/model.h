// The camera model: between points in a camera's frame and its pixels, for every kind of lens.
//
// A point goes to an ideal image, is distorted, and is scaled to pixels by the intrinsics. The
// ideal image is the plane z = 1 for a pinhole, (x, y) for an orthographic camera, and for a
// fisheye the map whose radius is the angle to the axis.
#pragma once

#include <numbers>

#include "camera/distortion.h"
#include "core/arithmetic.h"

namespace backlit::camera {

/// The derivatives of an image point's x and y in the point that it shows.
template <class Real>
using Jacobian = Vec2<Vec3<Real>>;

template <class Real>
struct Projection {
  Vec2<Real> pixel;
  Jacobian<Real> jacobian;
  /// False behind the camera (a fisheye is blind only straight behind) and beyond a fold of the
  /// distortion. The picture's borders are not tested.
  bool visible;
};

/// In the camera's frame. The direction has any length.
template <class Real>
struct LocalRay {
  Vec3<Real> origin, direction;
};

template <class Real>
struct CalibrationGradient {
  Vec4<Real> intrinsics{};
  LensCoefficients<Real> lens_coefficients{};
};

template <class Real>
struct ProjectionGradient : CalibrationGradient<Real> {
  Vec3<Real> point{};
};

/// One view's lens and intrinsics.
template <class Real>
class Model {
 public:
  BACKLIT_HD Model(Lens lens, const Vec4<Real>& intrinsics, const LensCoefficients<Real>& c = {})
      : lens_(lens),
        focal_{intrinsics.x, intrinsics.y},
        centre_{intrinsics.z, intrinsics.w},
        distortion_(lens, c) {}

  [[nodiscard]] BACKLIT_HD Lens lens() const { return lens_; }
  [[nodiscard]] BACKLIT_HD const Vec2<Real>& focal() const { return focal_; }
  [[nodiscard]] BACKLIT_HD const Vec2<Real>& centre() const { return centre_; }

  [[nodiscard]] BACKLIT_HD Projection<Real> project(const Vec3<Real>& point) const {
    ImagePoint<Real> image = ideal_image(point);
    bool visible = point.z > 0 || (lens_ == Lens::Fisheye && (point.x != 0 || point.y != 0));
    if (is_distorted()) {
      const Distorted<Real> at = distortion_.distort(image.position);
      visible = visible && at.is_upright() &&
                distortion_.has_no_fold_within(dot(image.position, image.position));
      image = image.through(at);
    }
    return {focal_ * image.position + centre_,
            {focal_.x * image.jacobian.x, focal_.y * image.jacobian.y},
            visible};
  }

  /// The adjoint of the pixel alone.
  [[nodiscard]] BACKLIT_HD ProjectionGradient<Real> project_backward(
      const Vec3<Real>& point, const Vec2<Real>& grad_pixel) const {
    const auto [sensor, grad_point, grad_lens] = sense_backward(point, focal_ * grad_pixel);
    const Vec2<Real> grad_focal = grad_pixel * sensor;
    return {{{grad_focal.x, grad_focal.y, grad_pixel.x, grad_pixel.y}, grad_lens}, grad_point};
  }

  /// The adjoint of the pixel and its Jacobian.
  ///
  /// A row of the Jacobian, dotted with its gradient, is the derivative of that pixel coordinate in
  /// the direction of the gradient. Dual numbers take that derivative of the first-order adjoint.
  [[nodiscard]] BACKLIT_HD ProjectionGradient<Real> project_backward(
      const Vec3<Real>& point, const Vec2<Real>& grad_pixel,
      const Jacobian<Real>& grad_jacobian) const {
    ProjectionGradient<Real> grad;
    BACKLIT_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Vec3<Real> along = grad_jacobian[axis];
      const Vec3<Dual<Real>> moving{{point.x, along.x}, {point.y, along.y}, {point.z, along.z}};
      Vec2<Dual<Real>> seed{};
      seed[axis] = {focal_[axis], focal_[axis] * grad_pixel[axis]};
      const auto [sensor, grad_point, grad_lens] = sense_backward(moving, seed);

      grad.intrinsics[axis] = grad_pixel[axis] * sensor[axis].value + sensor[axis].tangent;
      grad.intrinsics[2 + axis] = grad_pixel[axis];
      BACKLIT_UNROLL
      for (int i = 0; i < 3; ++i) grad.point[i] += grad_point[i].tangent;
      BACKLIT_UNROLL
      for (int i = 0; i < kMaxLensCoefficients; ++i) {
        grad.lens_coefficients[i] += grad_lens[i].tangent;
      }
    }
    return grad;
  }

  /// Sets the ideal image point that a pixel shows. False if the lens cannot reach the pixel.
  BACKLIT_HD bool unproject(const Vec2<Real>& pixel, Vec2<Real>& ideal) const {
    constexpr Real kHalfTurn = std::numbers::pi_v<Real>;
    ideal = on_sensor(pixel);
    if (!is_distorted()) return true;
    return distortion_.undistort(on_sensor(pixel), ideal) &&
           (lens_ != Lens::Fisheye || dot(ideal, ideal) <= kHalfTurn * kHalfTurn);
  }

  /// Adds to `grad`, and returns the pixel's gradient.
  BACKLIT_HD Vec2<Real> unproject_backward(const Vec2<Real>& pixel, const Vec2<Real>& ideal,
                                           const Vec2<Real>& grad_ideal,
                                           CalibrationGradient<Real>& grad) const {
    Vec2<Real> grad_sensor = grad_ideal;
    if (is_distorted()) {
      const Distorted<Real> at = distortion_.distort(ideal);
      grad_sensor = at.solve(grad_ideal);
      grad.lens_coefficients -= distortion_.distort_backward(ideal, at, grad_sensor);
    }
    const Vec2<Real> grad_pixel{grad_sensor.x / focal_.x, grad_sensor.y / focal_.y};
    const Vec2<Real> scaled = grad_pixel * on_sensor(pixel);
    grad.intrinsics -= Vec4<Real>{scaled.x, scaled.y, grad_pixel.x, grad_pixel.y};
    return grad_pixel;
  }

  /// The ray along which an ideal image point looks.
  [[nodiscard]] BACKLIT_HD LocalRay<Real> ray(const Vec2<Real>& ideal) const {
    if (lens_ == Lens::Orthographic) return {{ideal.x, ideal.y, 0}, {0, 0, 1}};
    if (lens_ != Lens::Fisheye) return {{}, {ideal.x, ideal.y, 1}};
    const Real angle = sqrt(dot(ideal, ideal));
    return {{}, {sinc(angle) * ideal.x, sinc(angle) * ideal.y, std::cos(angle)}};
  }

  [[nodiscard]] BACKLIT_HD Vec2<Real> ray_backward(const Vec2<Real>& ideal,
                                                   const LocalRay<Real>& grad) const {
    if (lens_ == Lens::Orthographic) return {grad.origin.x, grad.origin.y};
    const Vec2<Real> sideways{grad.direction.x, grad.direction.y};
    if (lens_ != Lens::Fisheye) return sideways;
    const Real angle = sqrt(dot(ideal, ideal));
    const Vec2<Real> outwards = Normalized<Real, 2>(ideal).unit;
    const Real stretch = (std::cos(angle) - sinc(angle)) * dot(sideways, outwards);
    return sinc(angle) * (sideways - grad.direction.z * ideal) + stretch * outwards;
  }

 private:
  template <class Number>
  struct ImagePoint {
    Vec2<Number> position;
    Jacobian<Number> jacobian;

    [[nodiscard]] BACKLIT_HD ImagePoint through(const Distorted<Number>& at) const {
      const auto [x, y] = jacobian;
      return {at.sensor, {at.xx * x + at.xy * y, at.xy * x + at.yy * y}};
    }
  };

  template <class Number>
  struct SensorAdjoint {
    Vec2<Number> sensor;
    Vec3<Number> grad_point;
    LensCoefficients<Number> grad_lens;
  };

  [[nodiscard]] BACKLIT_HD bool is_distorted() const {
    return lens_ == Lens::OpenCv || lens_ == Lens::Fisheye;
  }

  [[nodiscard]] BACKLIT_HD Vec2<Real> on_sensor(const Vec2<Real>& pixel) const {
    return {(pixel.x - centre_.x) / focal_.x, (pixel.y - centre_.y) / focal_.y};
  }

  static BACKLIT_HD Real sinc(Real angle) { return angle > 0 ? std::sin(angle) / angle : 1; }

  template <class Number>
  [[nodiscard]] BACKLIT_HD ImagePoint<Number> ideal_image(const Vec3<Number>& point) const {
    const auto [x, y, z] = point;
    if (lens_ == Lens::Orthographic) return {{x, y}, {{Number{1}, {}, {}}, {{}, Number{1}, {}}}};
    if (lens_ == Lens::Fisheye) return equidistant_image(point);
    const Number w = 1 / z;
    return {{x * w, y * w}, {{w, {}, -(x * w * w)}, {{}, w, -(y * w * w)}}};
  }

  /// k (x, y), where k = atan2(r, z) / r has the derivative b (x, y) across the axis.
  template <class Number>
  static BACKLIT_HD ImagePoint<Number> equidistant_image(const Vec3<Number>& point) {
    using std::atan2;
    const auto [x, y, z] = point;
    const Number r2 = x * x + y * y;
    const Number inverse_square = 1 / (r2 + z * z);
    Number k{};
    Number b{};
    if (value_of(z) > 0 && value_of(r2) < Real(0.01) * value_of(z * z)) {
      // Near the axis b cancels. Its series in t = r² / z² gains two digits a term.
      const Number w = 1 / z;
      const Number t = r2 * w * w;
      BACKLIT_UNROLL
      for (int n = sizeof(Real) + 1; n > 0; --n) b = Real(2 * n) / Real(2 * n + 1) - t * b;
      b = -(b * w * w * w);
      k = z * inverse_square - b * r2;
    } else if (value_of(r2) > 0) {
      const Number r = sqrt(r2);
      k = atan2(r, z) * (1 / r);
      b = (z * inverse_square - k) * (1 / r2);
    }
    return {{k * x, k * y},
            {{k + b * x * x, b * x * y, -(x * inverse_square)},
             {b * x * y, k + b * y * y, -(y * inverse_square)}}};
  }

  /// The point on the sensor, and the gradients that follow from its own.
  template <class Number>
  [[nodiscard]] BACKLIT_HD SensorAdjoint<Number> sense_backward(const Vec3<Number>& point,
                                                                const Vec2<Number>& grad) const {
    ImagePoint<Number> image = ideal_image(point);
    LensCoefficients<Number> grad_lens{};
    if (is_distorted()) {
      const Distorted<Number> at = distortion_.distort(image.position);
      grad_lens = distortion_.distort_backward(image.position, at, grad);
      image = image.through(at);
    }
    return {image.position, grad.x * image.jacobian.x + grad.y * image.jacobian.y, grad_lens};
  }

  Lens lens_;
  Vec2<Real> focal_, centre_;
  Distortion<Real> distortion_;
};

/// The models of a batch of views, in the caller's arrays.
template <class Real>
struct Models {
  Lens lens;
  const Real* intrinsics;         ///< [N, 4]
  const Real* lens_coefficients;  ///< [N, coefficient_count]
  int coefficient_count;

  static Models of(const Cameras& cameras, Lens lens) {
    const Array& coefficients = cameras.lens_coefficients;
    return {lens, cameras.intrinsics.as<Real>(), coefficients.as<Real>(),
            coefficients ? static_cast<int>(coefficients.shape[1]) : 0};
  }

  BACKLIT_HD Model<Real> operator[](int64_t view) const {
    LensCoefficients<Real> c{};
    BACKLIT_UNROLL
    for (int i = 0; i < kMaxLensCoefficients; ++i) {
      if (i < coefficient_count) c[i] = lens_coefficients[view * coefficient_count + i];
    }
    return {lens, load_row<4>(intrinsics, view), c};
  }
};

}  // namespace backlit::camera
