// From texture coordinates to texels: the cube's face, the level of detail, and the four texels
// around a point.
#pragma once

#include <numbers>

#include "backlit/mesh.h"
#include "mesh/pixels.h"
#include "mesh/texture/cube.h"
#include "mesh/texture/levels.h"

namespace backlit::mesh {

/// What a pixel asks of a texture, or the gradient of that. Flat textures leave out z.
template <class Real>
struct TextureQuery {
  Vec3<Real> coordinates;
  Vec3<Real> per_x;
  Vec3<Real> per_y;
  Real level_bias;
};

/// `derivatives` is (ds/dX, ds/dY, dt/dX, dt/dY).
template <class Real>
BACKLIT_HD TextureQuery<Real> flat_query(const Vec2<Real>& st, const Vec4<Real>& derivatives) {
  return {{st.x, st.y}, {derivatives.x, derivatives.z}, {derivatives.y, derivatives.w}};
}

template <class Real>
BACKLIT_HD Vec4<Real> flat_derivatives(const TextureQuery<Real>& query) {
  return {query.per_x.x, query.per_y.x, query.per_x.y, query.per_y.y};
}

template <class Real>
struct TextureLocation {
  int face;  ///< 0 on a flat texture; -1 for a direction that points nowhere.
  Vec2<Real> st;
  int level;
  Real blend;  ///< The share of the next level.
};

/// The texels around a point in one level, in the order (0, 0), (1, 0), (0, 1), (1, 1).
template <class Real>
struct Footprint {
  Vec4<int> texels;  ///< Counted from the texture's first in that level; -1 if missing.
  Vec2<Real> fraction;
  uint64_t cell;        ///< Within one texture, footprints of the same cell have the same texels.
  bool at_cube_corner;  ///< The missing texel is the mean of the others, rather than zero.
  bool is_whole;        ///< Whether it is known that none is missing.

  [[nodiscard]] BACKLIT_HD bool has(int k) const { return is_whole || texels[k] >= 0; }

  [[nodiscard]] BACKLIT_HD Vec4<Real> weights() const {
    const auto [x, y] = fraction;
    Vec4<Real> weights{(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y};
    if (at_cube_corner) {
      Real share = 0;
      BACKLIT_UNROLL
      for (int k = 0; k < 4; ++k) share += texels[k] < 0 ? kThird * weights[k] : 0;
      weights += {share, share, share, share};
    }
    return weights;
  }

  static constexpr Real kThird = Real(1) / 3;

  /// The slope, per texel, of the blend of these `values`. That of a missing texel must be zero.
  [[nodiscard]] BACKLIT_HD Vec2<Real> slope(Vec4<Real> values) const {
    if (at_cube_corner) {
      const Real mean = kThird * (values.x + values.y + values.z + values.w);
      BACKLIT_UNROLL
      for (int k = 0; k < 4; ++k) values[k] = texels[k] < 0 ? mean : values[k];
    }
    const auto [x, y] = fraction;
    return {(1 - y) * (values.y - values.x) + y * (values.w - values.z),
            (1 - x) * (values.z - values.x) + x * (values.w - values.y)};
  }
};

/// A location whose footprints are already known: in its level and, if it blends, in the next.
template <class Real>
struct AddressedLocation : TextureLocation<Real> {
  Footprint<Real> fine;
  Footprint<Real> coarse;
};

/// Good to 2^-22, and exact at powers of two.
template <class Real>
BACKLIT_HD Real quick_log2(Real x) {
  if constexpr (std::is_same_v<Real, double>) return log2(x);
#if defined(__CUDA_ARCH__)
  return __log2f(x);
#else
  // The C library's would keep a loop from being vectorised. With x = 2^e m for m within a factor
  // of sqrt(2) of one, ln(m) = 2 atanh((m - 1) / (m + 1)).
  constexpr auto kLeastBits = std::bit_cast<int>(std::numbers::sqrt2_v<float> / 2);
  const int bits = bit_cast<int>(abs(static_cast<float>(x)));
  const int e = (bits - kLeastBits) >> 23;
  const auto m = bit_cast<float>(bits - e * (1 << 23));
  const float s = (m - 1) / (m + 1);
  const float t = s * s;
  const float series = 1 + t * (1 / 3.0F + t * (1 / 5.0F + t * (1 / 7.0F + t * (1 / 9.0F))));
  return is_finite(x) ? static_cast<float>(e) + 2 * std::numbers::log2e_v<float> * s * series : x;
#endif
}

/// The greatest singular value of the matrix with columns `a` and `b`. A 2 x 2 matrix is a scaled
/// rotation plus a scaled reflection, and its singular values are their scales' sum and difference.
template <class Real>
struct LongAxis {
  BACKLIT_HD LongAxis(const Vec2<Real>& a, const Vec2<Real>& b)
      : rotation{a.x + b.y, a.y - b.x},
        reflection{a.x - b.y, a.y + b.x},
        rotation_norm(norm(rotation)),
        reflection_norm(norm(reflection)) {}

  /// Good to two units in the last place, and exact along an axis, where whole levels come from.
  static BACKLIT_HD Real norm(const Vec2<Real>& v) {
    return v.x == 0 || v.y == 0 ? abs(v.x + v.y) : quick_sqrt(dot(v, v));
  }

  [[nodiscard]] BACKLIT_HD Real length() const {
    return Real(0.5) * (rotation_norm + reflection_norm);
  }

  /// The gradients of the two columns. Equal singular values pass none.
  [[nodiscard]] BACKLIT_HD Vec2<Vec2<Real>> length_backward(Real grad) const {
    if (!(rotation_norm > 0 && reflection_norm > 0)) return {};
    const Vec2<Real> p = Real(0.5) * grad * reciprocal(rotation_norm) * rotation;
    const Vec2<Real> q = Real(0.5) * grad * reciprocal(reflection_norm) * reflection;
    return {{p.x + q.x, p.y + q.y}, {q.y - p.y, p.x - q.x}};
  }

  Vec2<Real> rotation;
  Vec2<Real> reflection;
  Real rotation_norm;
  Real reflection_norm;
};

/// With `kWhole`, it is known that it `misses_no_texel`.
template <class Real, bool kCube, bool kWhole = false>
struct Addressing {
  MipLevels levels;
  Filter filter;
  Boundary boundary;
  bool has_derivatives;

  [[nodiscard]] BACKLIT_HD bool misses_no_texel() const {
    return kWhole || (!kCube && filter != Filter::Nearest && boundary != Boundary::Zero);
  }

  [[nodiscard]] BACKLIT_HD TextureLocation<Real> locate(const TextureQuery<Real>& query) const {
    const Flat flat = flatten(query);
    const bool wraps = !kCube && boundary == Boundary::Wrap;
    const auto [s, t] = flat.st;
    const Real level = filter < Filter::LinearMipmapNearest ? 0 : detail(flat, query.level_bias);
    return {flat.face,
            {wraps ? s - floor(s) : s, wraps ? t - floor(t) : t},
            static_cast<int>(level),
            filter == Filter::LinearMipmapLinear ? level - floor(level) : 0};
  }

  /// `grad_level` must be zero where the level is a whole number, as it is at both limits.
  [[nodiscard]] BACKLIT_HD TextureQuery<Real> locate_backward(const TextureQuery<Real>& query,
                                                              const Vec2<Real>& grad_st,
                                                              Real grad_level) const {
    const Flat flat = flatten(query);
    Flat grad{.st = grad_st};
    if (has_derivatives && grad_level != 0) {
      const LongAxis<Real> axis = long_axis(flat);
      const auto columns =
          axis.length_backward(grad_level * reciprocal(std::numbers::ln2_v<Real> * axis.length()));
      grad.per_x = size(0) * columns.x;
      grad.per_y = size(0) * columns.y;
    }
    TextureQuery<Real> grad_query = flatten_backward(query, flat, grad);
    grad_query.level_bias = grad_level;
    return grad_query;
  }

  /// Columns and rows.
  [[nodiscard]] BACKLIT_HD Vec2<Real> size(int level) const {
    return cast<Real>(Vec2<int>{levels.width(level), levels.height(level)});
  }

  /// The row, in its array, of a texture's first texel in a level.
  [[nodiscard]] BACKLIT_HD int64_t first_row(int texture, int level) const {
    const uint32_t texels = (kCube ? 6 : 1) * levels.height(level) * levels.width(level);
    return levels.first_rows[level] +
           static_cast<int64_t>(uint64_t{texels} * static_cast<uint32_t>(texture));
  }

  [[nodiscard]] BACKLIT_HD Footprint<Real> footprint(const TextureLocation<Real>& location,
                                                     int level) const {
    const int width = levels.width(level);
    const int height = levels.height(level);
    const Span x = span(location.st.x, width);
    const Span y = span(location.st.y, height);
    const int face = kCube ? location.face : 0;
    Footprint<Real> result{.fraction = {x.fraction, y.fraction},
                           .cell = uint64_t{y.cell << 5 | level} << 32 | (x.cell << 3 | face),
                           .is_whole = kWhole};

    const Vec4<int> xs{x.low, x.high, x.low, x.high};
    const Vec4<int> ys{y.low, y.low, y.high, y.high};
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      const bool exists = result.is_whole || (in_range(xs[k], width) && in_range(ys[k], height));
      result.texels[k] = exists ? (face * height + ys[k]) * width + xs[k] : -1;
    }
    if (kCube && filter != Filter::Nearest && (result.texels.x | result.texels.w) < 0) {
      BACKLIT_UNROLL
      for (int k = 0; k < 4; ++k) {
        result.texels[k] = cube::texel_index(face, xs[k], ys[k], width);
        result.at_cube_corner |= result.texels[k] < 0;
      }
    }
    return result;
  }

  [[nodiscard]] static BACKLIT_HD Footprint<Real> footprint(const AddressedLocation<Real>& location,
                                                            int level) {
    return level == location.level ? location.fine : location.coarse;
  }

 private:
  /// A query in the plane of its face.
  struct Flat {
    int face;
    Vec2<Real> st;
    Vec2<Real> per_x;
    Vec2<Real> per_y;
  };

  /// The two texels around a coordinate, along one axis.
  struct Span {
    int low;
    int high;
    Real fraction;
    uint32_t cell;  ///< Below 2^27, and different for each pair.
  };

  static BACKLIT_HD Vec2<Real> xy(const Vec3<Real>& v) { return {v.x, v.y}; }

  [[nodiscard]] BACKLIT_HD Flat flatten(const TextureQuery<Real>& query) const {
    if constexpr (!kCube) return {0, xy(query.coordinates), xy(query.per_x), xy(query.per_y)};

    const int face = cube::face_of(query.coordinates);
    const Vec3<Real> q = cube::to_face(face, query.coordinates);
    const Vec2<Real> p{q.x / q.z, q.y / q.z};
    if (!is_finite(p)) return {.face = -1};
    const auto slope = [&](const Vec3<Real>& change) {
      const Vec3<Real> dq = cube::to_face(face, change);
      return Real(0.5) / q.z * (xy(dq) - dq.z * p);
    };
    return {face, Real(0.5) * (p + Vec2<Real>{1, 1}), slope(query.per_x), slope(query.per_y)};
  }

  [[nodiscard]] BACKLIT_HD TextureQuery<Real> flatten_backward(const TextureQuery<Real>& query,
                                                               const Flat& flat,
                                                               const Flat& grad) const {
    if constexpr (!kCube) {
      return {{grad.st.x, grad.st.y}, {grad.per_x.x, grad.per_x.y}, {grad.per_y.x, grad.per_y.y}};
    }
    if (flat.face < 0) return {};

    // Each of st and its slopes changes with its own vector as (dq.xy - dq.z p) / (2 q.z).
    const Real per_major = 1 / cube::to_face(flat.face, query.coordinates).z;
    const Vec2<Real> p = Real(2) * flat.st - Vec2<Real>{1, 1};
    const auto lift = [&](const Vec2<Real>& g) {
      return Real(0.5) * per_major * Vec3<Real>{g.x, g.y, -dot(g, p)};
    };

    // The slopes also depend on the direction, through p and q.z.
    const Vec2<Real> grad_p = cube::to_face(flat.face, query.per_x).z * grad.per_x +
                              cube::to_face(flat.face, query.per_y).z * grad.per_y;
    Vec3<Real> grad_q = lift(grad.st - per_major * grad_p);
    grad_q.z -= per_major * (dot(grad.per_x, flat.per_x) + dot(grad.per_y, flat.per_y));
    return {cube::from_face(flat.face, grad_q), cube::from_face(flat.face, lift(grad.per_x)),
            cube::from_face(flat.face, lift(grad.per_y))};
  }

  /// The level of detail, with its fraction.
  [[nodiscard]] BACKLIT_HD Real detail(const Flat& flat, Real level) const {
    if (has_derivatives) {
      if (is_zero(flat.per_x) && is_zero(flat.per_y)) return 0;
      level += quick_log2(long_axis(flat).length());
    }
    return clamp<Real>(level, 0, static_cast<Real>(levels.last));
  }

  [[nodiscard]] BACKLIT_HD LongAxis<Real> long_axis(const Flat& flat) const {
    return {size(0) * flat.per_x, size(0) * flat.per_y};
  }

  /// Texels outside [0, count) are missing. So is the second one for the nearest filter.
  [[nodiscard]] BACKLIT_HD Span span(Real coordinate, int count) const {
    const auto size = static_cast<Real>(count);
    if (!kWhole && filter == Filter::Nearest) {
      const auto texel = static_cast<int>(floor(clamp<Real>(coordinate * size, -1, size)));
      const int kept = boundary == Boundary::Zero ? texel : clamp(texel, 0, count - 1);
      return {kept, -1, 0, static_cast<uint32_t>(kept + 1)};
    }

    // Limiting the position keeps infinities and NaN away from the integers.
    const bool clamps = !kCube && boundary == Boundary::Clamp;
    const bool wraps = !kCube && boundary == Boundary::Wrap;
    const Real position =
        clamp<Real>(std::fma(coordinate, size, Real(-0.5)), wraps ? -1 : -2, size);
    // Clamping has no slope on the first centre, just as on the last.
    const int low = static_cast<int>(floor(position)) - (clamps & (position == 0));
    Span span{low, low + 1, position - floor(position), static_cast<uint32_t>(low + 2)};
    if (!in_range(low, count - 1) && (kWhole || wraps || clamps)) {
      span.low = clamps && low < 0 ? 0 : count - 1;
      span.high = clamps ? span.low : 0;
    }
    return span;
  }
};

}  // namespace backlit::mesh
