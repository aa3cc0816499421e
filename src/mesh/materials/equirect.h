// Bilinear lookups in equirectangular maps, whose top is +y and whose middle is -z.
#pragma once

#include "core/vec.h"

namespace backlit::shading {

/// A direction's place in a map, from 0 to 1 across and down.
template <class Real>
class Longitudes {
 public:
  /// It may have any length.
  BACKLIT_HD explicit Longitudes(const Vec3<Real>& direction)
      : direction_(direction), ring_(sqrt(direction.x * direction.x + direction.z * direction.z)) {}

  [[nodiscard]] BACKLIT_HD Vec2<Real> place() const {
    return {kPerTurn * std::atan2(direction_.x, -direction_.z) + Real(0.5),
            2 * kPerTurn * std::atan2(ring_, direction_.y)};
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> backward(const Vec2<Real>& grad) const {
    if (!(ring_ > Real(1e-6))) return {};  // At a pole.
    const auto [x, y, z] = direction_;
    const Real across = kPerTurn * grad.x / (ring_ * ring_);
    const Real down = 2 * kPerTurn * grad.y / (dot(direction_, direction_) * ring_);
    return {down * y * x - across * z, -down * ring_ * ring_, down * y * z + across * x};
  }

 private:
  static constexpr Real kPerTurn = 0.5 / std::numbers::pi;

  Vec3<Real> direction_;
  Real ring_;
};

/// One map in an array of RGB texels.
template <class Real>
struct Equirect {
  const Real* texels;
  int height, width;
  int first = 0;
};

/// The four texels round a place. Rows end at the poles, and columns go round.
template <class Real>
struct Probe {
  Vec4<int> rows;
  Vec4<Real> weights;
  Vec3<Real> value;
  Vec2<Vec3<Real>> slopes;
  uint64_t cell;  ///< Within one array, probes of the same cell have the same rows.

  BACKLIT_HD Probe(const Equirect<Real>& map, const Vec2<Real>& place) {
    const Vec2<Real> size = cast<Real>(Vec2<int>{map.width, map.height});
    const Real across = clamp<Real>(place.x, 0, 1) * size.x - Real(0.5);
    const Real down = clamp<Real>(place.y, 0, 1) * size.y - Real(0.5);
    const int column = min(static_cast<int>(floor(across)), map.width - 1);
    const int row = min(static_cast<int>(floor(down)), map.height - 1);
    const int left = column < 0 ? map.width - 1 : column;
    const int right = column + 1 < map.width ? column + 1 : 0;
    const int top = map.first + max(row, 0) * map.width;
    const int bottom = map.first + min(row + 1, map.height - 1) * map.width;
    rows = {top + left, top + right, bottom + left, bottom + right};
    cell = uint64_t{static_cast<uint32_t>(rows.x)} << 1 | (row < 0 ? 1 : 0);

    const Real x = across - static_cast<Real>(column);
    const Real y = down - static_cast<Real>(row);
    weights = {(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y};
    const Vec3<Real> a = load_row<3>(map.texels, rows.x);
    const Vec3<Real> b = load_row<3>(map.texels, rows.y);
    const Vec3<Real> c = load_row<3>(map.texels, rows.z);
    const Vec3<Real> d = load_row<3>(map.texels, rows.w);
    value = weights.x * a + weights.y * b + weights.z * c + weights.w * d;
    slopes = {size.x * ((1 - y) * (b - a) + y * (d - c)),
              size.y * ((1 - x) * (c - a) + x * (d - b))};
  }

  [[nodiscard]] BACKLIT_HD Vec2<Real> place_backward(const Vec3<Real>& grad) const {
    return {dot(grad, slopes.x), dot(grad, slopes.y)};
  }
};

}  // namespace backlit::shading
