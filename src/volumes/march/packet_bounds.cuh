// One bound for all of a warp's rays, so that each lane can test a different box against it.
#pragma once

#include "core/cuda/warp.cuh"
#include "volumes/march/ray.h"

namespace backlit::volumes {

/// A box whose faces move steadily with the step, and hold the rays of the lanes that are `active`.
class PacketBounds {
 public:
  template <class Real>
  BACKLIT_DEVICE PacketBounds(const Ray<Real>& ray, int32_t base, int32_t length, bool active)
      : length_(static_cast<float>(length)) {
    const Vec3<float> point = cast<float>(ray.point(base));
    const Vec3<float> stride = cast<float>(ray.step * ray.direction);
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const float rounding = 0x1p-21F * (static_cast<float>(abs(ray.origin[j])) + abs(point[j]) +
                                         abs(stride[j]) * length_);
      start_.low[j] = -greatest(rounding - point[j], active);
      start_.high[j] = greatest(rounding + point[j], active);
      speed_.low[j] = -greatest(-stride[j], active);
      speed_.high[j] = greatest(stride[j], active);
      slowness_.low[j] = clamp(reciprocal(speed_.low[j]), -kNever<float>, kNever<float>);
      slowness_.high[j] = clamp(reciprocal(speed_.high[j]), -kNever<float>, kNever<float>);
    }
  }

  /// Whether at some step each face is on the right side of the box's opposite face.
  [[nodiscard]] BACKLIT_DEVICE bool meets(const Aabb& box) const {
    float first = 0;
    float last = length_ - 1;
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const float low_passes = (box.high[j] - start_.low[j]) * slowness_.low[j];
      const float high_passes = (box.low[j] - start_.high[j]) * slowness_.high[j];
      if (slowness_.low[j] > 0) last = min(low_passes, last);
      else first = max(low_passes, first);
      if (slowness_.high[j] > 0) first = max(high_passes, first);
      else last = min(high_passes, last);
    }
    return first <= last;
  }

  /// Its radius, at most, along each of the box's axes.
  template <class Real>
  [[nodiscard]] BACKLIT_DEVICE Vec3<Real> radius_in(const Box<Real>& box) const {
    const Vec3<Real> radius = cast<Real>(0.5F * size_at(length_ - 1));
    Vec3<Real> local;
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) local[j] = dot(max(box.rows[j], -box.rows[j]), radius);
    return local;
  }

  /// The steps at which it may touch the box.
  template <class Real>
  [[nodiscard]] BACKLIT_DEVICE Steps steps_near(const Box<Real>& box) const {
    return Steps::in(clip_to_cube(box.local(cast<Real>(start_.centre())),
                                  box.local_vector(cast<Real>(speed_.centre())), Real(0),
                                  static_cast<Real>(length_ - 1), radius_in(box)));
  }

  /// Its size halfway, and how far it travels.
  [[nodiscard]] BACKLIT_DEVICE float width() const { return longest(size_at(length_ / 2)); }
  [[nodiscard]] BACKLIT_DEVICE float travel() const {
    return length_ * longest(max(speed_.high, -speed_.low));
  }

 private:
  [[nodiscard]] BACKLIT_DEVICE Vec3<float> size_at(float step) const {
    return start_.high - start_.low + step * (speed_.high - speed_.low);
  }

  static BACKLIT_DEVICE float longest(const Vec3<float>& v) { return max(v.x, max(v.y, v.z)); }

  /// As integers in the same order, which a warp reduces in one instruction.
  static BACKLIT_DEVICE float greatest(float x, bool active) {
    const auto flip = [](int32_t bits) { return bits ^ (bits >> 31 & 0x7fffffff); };
    const int32_t ordered = flip(bit_cast<int32_t>(active ? x : -kInfinity<float>));
    return bit_cast<float>(flip(warp::maximum(ordered)));
  }

  Aabb start_, speed_, slowness_;
  float length_;
};

}  // namespace backlit::volumes
