// One colour per primitive and view. It is returned as the constant coefficient that gives it, so
// that it can stand wherever features can.
#pragma once

#include "core/arithmetic.h"
#include "core/backend.h"
#include "harmonics/harmonics.h"

namespace backlit::sh {

inline constexpr int kSoftplusSharpness = 10;

template <class Real>
struct Shading {
  const Real* directions;
  const Real* features;
  int64_t views, primitives;
  int stored, used;
  bool softplus;

  [[nodiscard]] BACKLIT_HD Normalized<Real, 3> direction(int64_t row) const {
    return Normalized<Real, 3>(load_row<3>(directions, row));
  }
  [[nodiscard]] BACKLIT_HD Coefficients<Real> coefficients(int64_t row) const {
    return {features, row < primitives ? row : row % primitives, stored, used};
  }
};

template <class Real>
struct Shade : Shading<Real> {
  Real* shaded;

  BACKLIT_HD void operator()(int64_t row) const {
    Vec3<Real> color = sh::color<kMaxDegree>(this->coefficients(row), this->direction(row).unit);
    BACKLIT_UNROLL
    for (int i = 0; i < 3; ++i) {
      Real c = color[i];
      if (this->softplus) {
        c = (c + abs(c)) / 2 + std::log1p(exp(-kSoftplusSharpness * abs(c))) / kSoftplusSharpness;
      }
      color[i] = (c - Real(0.5)) / Real(kConstantHarmonic);
    }
    store_row(shaded, row, color);
  }

  template <class Backend>
  void run(Backend& backend) const {
    for_each(backend, this->views * this->primitives, *this);
  }
};

/// An item per coefficient, so that neighbouring threads write neighbouring numbers.
template <class Real>
struct SpreadOverCoefficients : Shading<Real> {
  const Real* grad_colors;
  Real* grad_features;

  BACKLIT_HD void operator()(int64_t i) const {
    const auto k = static_cast<int>(i % this->stored);
    Vec3<Real> sum{};
    for (int64_t view = 0; view < this->views && k < this->used; ++view) {
      const int64_t row = view * this->primitives + i / this->stored;
      const Vec3<Real> grad_color = load_row<3>(grad_colors, row);
      if (!is_zero(grad_color))
        sum += basis_function<kMaxDegree>(k, this->direction(row).unit) * grad_color;
    }
    store_row(grad_features, i, sum);
  }
};

template <class Real>
struct ShadeBackward : Shading<Real> {
  const Real* grad_shaded;
  Real* grad_directions;
  Real* grad_features;
  Real* grad_colors = nullptr;  ///< Scratch: the gradients before the softplus.

  BACKLIT_HD void operator()(int64_t row) const {
    Vec3<Real> grad_color = Real(1 / kConstantHarmonic) * load_row<3>(grad_shaded, row);
    Vec3<Real> grad_direction{};
    // A primitive that was not seen has zero gradients, even if it is not finite.
    if (!is_zero(grad_color)) {
      const Normalized<Real, 3> direction = this->direction(row);
      if (this->softplus) {
        const Vec3<Real> color = sh::color<kMaxDegree>(this->coefficients(row), direction.unit);
        BACKLIT_UNROLL
        for (int i = 0; i < 3; ++i) grad_color[i] /= 1 + exp(-kSoftplusSharpness * color[i]);
      }
      if (grad_directions != nullptr) {
        grad_direction = direction.backward(
            color_backward<kMaxDegree>(this->coefficients(row), direction.unit, grad_color));
      }
    }
    store_row(grad_colors, row, grad_color);
    if (grad_directions != nullptr) store_row(grad_directions, row, grad_direction);
  }

  template <class Backend>
  void run(Backend& backend) const {
    const int64_t rows = this->views * this->primitives;
    ShadeBackward pass = *this;
    pass.grad_colors = backend.template scratch<Real>(3 * rows);
    for_each(backend, rows, pass);
    if (grad_features == nullptr) return;
    for_each(backend, this->primitives * this->stored,
             SpreadOverCoefficients<Real>{*this, pass.grad_colors, grad_features});
  }
};

}  // namespace backlit::sh
