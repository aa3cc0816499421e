// A box's frame: from its pose to local coordinates y, in which it is the open cube (-1, 1)^3.
#pragma once

#include "bvh/traverse.h"

namespace backlit::volumes {

/// Culling takes a box to reach this far, so that rounding in it loses no sample of the real one.
template <class Real>
inline constexpr Real kReach = Real(1) + Real(0x1p-10);

/// Stands for the parameter at which a line leaves a slab that it is parallel to.
template <class Real>
inline constexpr Real kNever = Real(1e30);

template <class Real>
BACKLIT_HD bool is_inside(const Vec3<Real>& y) {
  return (abs(y.x) < 1) & (abs(y.y) < 1) & (abs(y.z) < 1);
}

/// The part of [low, high] over which y + s * slope may be inside, or within `margin` of that.
template <class Real>
BACKLIT_HD Interval<Real> clip_to_cube(const Vec3<Real>& y, const Vec3<Real>& slope, Real low,
                                       Real high, const Vec3<Real>& margin = {}) {
  BACKLIT_UNROLL
  for (int j = 0; j < 3; ++j) {
    const Real inverse = clamp(reciprocal(slope[j]), -kNever<Real>, kNever<Real>);
    const Real middle = -y[j] * inverse;
    const Real half = (kReach<Real> + margin[j]) * abs(inverse);
    low = max(middle - half, low);
    high = min(middle + half, high);
  }
  return {low, high};
}

template <class Real>
struct alignas(16) Box {
  Vec3<Real> centre;
  Vec3<Real> rows[3];

  [[nodiscard]] BACKLIT_HD Vec3<Real> local_vector(const Vec3<Real>& v) const {
    return {dot(rows[0], v), dot(rows[1], v), dot(rows[2], v)};
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> local_vector_backward(const Vec3<Real>& grad_y) const {
    return grad_y.x * rows[0] + grad_y.y * rows[1] + grad_y.z * rows[2];
  }

  [[nodiscard]] BACKLIT_HD Vec3<Real> local(const Vec3<Real>& x) const {
    return local_vector(x - centre);
  }
};

/// Sums over a box's samples, from which its pose's gradient follows: for each axis j, the gradient
/// of `rows[j]` and then the sum of grad_y[j].
inline constexpr int kBoxSums = 12;
template <class Real>
using BoxGradient = Vec<Real, kBoxSums>;

template <class Real>
struct Pose {
  Vec3<Real> position;
  Vec3<Real> axes[3];
  Vec3<Real> inverse_scale;
  bool valid;

  /// One that is not valid holds no point.
  [[nodiscard]] BACKLIT_HD Box<Real> box() const {
    Box<Real> box{position, {}};
    if (!valid) box.centre.x = std::numeric_limits<Real>::quiet_NaN();
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) box.rows[j] = inverse_scale[j] * axes[j];
    return box;
  }

  [[nodiscard]] BACKLIT_HD Pose box_backward(const BoxGradient<Real>& sums) const {
    Pose grad{};
    if (!valid) return grad;
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Vec3<Real> grad_row{sums[4 * j], sums[4 * j + 1], sums[4 * j + 2]};
      grad.position -= (sums[4 * j + 3] * inverse_scale[j]) * axes[j];
      grad.axes[j] = inverse_scale[j] * grad_row;
      grad.inverse_scale[j] = dot(axes[j], grad_row);
    }
    return grad;
  }

  /// The axes need not be orthonormal, so the edges are the columns of the frame's true inverse.
  /// Where it has none, the box has no end.
  [[nodiscard]] BACKLIT_HD Aabb bounds() const {
    if (!valid) return Aabb::empty();
    const Real volume = dot(axes[0], cross(axes[1], axes[2]));
    const Real most = dot(axes[0], axes[0]) * dot(axes[1], axes[1]) * dot(axes[2], axes[2]);
    const bool is_sheared = !(volume * volume > most / 100 && most > Real(1e-20));
    return is_sheared ? bounds_in<double>() : bounds_in<Real>();
  }

 private:
  template <class Wide>
  [[nodiscard]] BACKLIT_HD Aabb bounds_in() const {
    Vec3<Wide> extent{};
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Vec3<Wide> normal = cross(cast<Wide>(axes[(j + 1) % 3]), cast<Wide>(axes[(j + 2) % 3]));
      const Vec3<Wide> edge =
          (kReach<Wide> / (dot(cast<Wide>(axes[j]), normal) * inverse_scale[j])) * normal;
      extent += Vec3<Wide>{abs(edge.x), abs(edge.y), abs(edge.z)};
    }
    constexpr Wide kEndless = std::numeric_limits<float>::max();
    return Aabb::around(cast<Wide>(position), min(extent, {kEndless, kEndless, kEndless}));
  }
};

/// The caller's arrays.
template <class Real>
struct Poses {
  const Real* positions;
  const Real* rotations;
  const Real* scales;
  bool inverse_scales;

  BACKLIT_HD Pose<Real> operator[](int64_t box) const {
    const Vec3<Real> scale = load_row<3>(scales, box);
    Pose<Real> pose{load_row<3>(positions, box), {}, {}, is_finite(scale)};
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const Real* column = rotations + 9 * box + j;
      pose.axes[j] = {column[0], column[3], column[6]};
      pose.inverse_scale[j] = inverse_scales ? scale[j] : 1 / scale[j];
      pose.valid &= is_finite(pose.inverse_scale[j] * pose.axes[j]) && is_finite(pose.position[j]);
    }
    return pose;
  }
};

/// A box's number in the whole batch.
using BoxId = uint32_t;

/// The boxes that one view sees. Within a step they count in order of rank, which is their index
/// rotated to begin at `first_index`.
template <class Real>
struct BoxSet {
  const Box<Real>* batch;
  const BvhNode* nodes;
  int32_t count;
  int32_t first_index;
  BoxId offset = 0;

  [[nodiscard]] BACKLIT_HD BoxSet nth(int64_t set) const {
    return {batch, nodes + set * count, count, first_index, static_cast<BoxId>(set * count)};
  }

  [[nodiscard]] BACKLIT_HD BoxId id_of(int32_t index) const {
    return offset + static_cast<BoxId>(index);
  }

  BACKLIT_HD Box<Real> operator[](int32_t index) const { return batch[id_of(index)]; }

  [[nodiscard]] BACKLIT_HD int32_t rank_of(int32_t index) const {
    return index - first_index + (index < first_index ? count : 0);
  }

  [[nodiscard]] BACKLIT_HD bool precedes(int32_t index, int32_t other) const {
    const auto first = static_cast<uint32_t>(first_index);
    return static_cast<uint32_t>(index) - first < static_cast<uint32_t>(other) - first;
  }

  [[nodiscard]] BACKLIT_HD int32_t index_of(int32_t rank) const {
    return rank + first_index - (rank + first_index >= count ? count : 0);
  }
};

}  // namespace backlit::volumes
