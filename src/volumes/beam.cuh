// Finding the boxes that a warp's rays meet, any number of them, in a short list in shared memory.
//
// The warp takes a window of steps at a time. It bounds its rays over the window by one moving box,
// the envelope, and walks the tree with that, a lane to a node. If the list overflows, the window
// is halved; or the lanes are, where the rays lie far apart. If a single step still overflows it,
// all boxes are scanned in order and handed over a list at a time.
#pragma once

#include <utility>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "volumes/march.h"

namespace backlit::volumes {

/// The lanes of a warp, which keep in step.
struct Together {
  static BACKLIT_DEVICE bool any(bool vote) { return warp::any(vote); }
};

/// Gives each thread a ray. A block is 16 by 8 of them along the Z curve, so that every aligned
/// group of lanes is compact; in an image too thin for that, it is 128 in a row.
struct Tiling {
  static constexpr int kThreads = 128;
  static constexpr int kWarps = kThreads / warp::kSize;

  int64_t height, width;
  bool flat;
  uint32_t blocks_across, blocks_per_view;
  int64_t blocks;

  template <class Real>
  explicit Tiling(const Rays<Real>& rays)
      : height(rays.height), width(rays.width), flat(min(height, width) < 4) {
    if (flat) width *= std::exchange(height, 1);
    const int64_t across = divide_up(width, flat ? kThreads : 16);
    blocks_across = static_cast<uint32_t>(across);
    blocks_per_view = static_cast<uint32_t>(across * divide_up(height, 8));
    blocks = rays.views * across * divide_up(height, 8);
  }

  [[nodiscard]] BACKLIT_DEVICE int64_t view() const { return blockIdx.x / blocks_per_view; }

  /// Negative past the edge of the image.
  [[nodiscard]] BACKLIT_DEVICE int64_t ray() const {
    const uint32_t block = blockIdx.x % blocks_per_view;
    const uint32_t t = threadIdx.x;
    const int64_t column = block % blocks_across;
    const int64_t row = block / blocks_across;
    const int64_t x = flat ? column * kThreads + t
                           : column * 16 + ((t & 1) | (t >> 1 & 2) | (t >> 2 & 4) | (t >> 3 & 8));
    const int64_t y = flat ? 0 : row * 8 + ((t >> 1 & 1) | (t >> 2 & 2) | (t >> 3 & 4));
    return x < width && y < height ? (view() * height + y) * width + x : -1;
  }
};

/// A box whose faces move steadily with the step, and hold the rays of the lanes that are `member`.
class Envelope {
 public:
  template <class Real>
  BACKLIT_DEVICE Envelope(const Ray<Real>& ray, int32_t base, int32_t length, bool member)
      : length_(static_cast<float>(length)) {
    const Vec3<float> point = cast<float>(ray.point(base));
    const Vec3<float> stride = cast<float>(ray.step * ray.direction);
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      const float rounding = 0x1p-21F * (static_cast<float>(abs(ray.origin[j])) + abs(point[j]) +
                                         abs(stride[j]) * length_);
      start_.low[j] = -greatest(rounding - point[j], member);
      start_.high[j] = greatest(rounding + point[j], member);
      speed_.low[j] = -greatest(-stride[j], member);
      speed_.high[j] = greatest(stride[j], member);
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

  /// Whether it may touch the box at its first step.
  template <class Real>
  [[nodiscard]] BACKLIT_DEVICE bool starts_near(const Box<Real>& box) const {
    const Vec3<Real> y = box.local(cast<Real>(start_.centre()));
    const Vec3<Real> radius = cast<Real>(0.5F * (start_.high - start_.low));
    bool near = true;
    BACKLIT_UNROLL
    for (int j = 0; j < 3; ++j) {
      near &= abs(y[j]) <= kReach<Real> + dot(max(box.rows[j], -box.rows[j]), radius);
    }
    return near;
  }

  /// Its size halfway, and how far it travels.
  [[nodiscard]] BACKLIT_DEVICE float width() const {
    return longest(start_.high - start_.low + (length_ / 2) * (speed_.high - speed_.low));
  }
  [[nodiscard]] BACKLIT_DEVICE float travel() const {
    return length_ * longest(max(speed_.high, -speed_.low));
  }

 private:
  static BACKLIT_DEVICE float longest(const Vec3<float>& v) { return max(v.x, max(v.y, v.z)); }

  /// As integers in the same order, which a warp reduces in one instruction.
  static BACKLIT_DEVICE float greatest(float x, bool member) {
    const auto flip = [](int32_t bits) { return bits ^ (bits >> 31 & 0x7fffffff); };
    const int32_t ordered = flip(bit_cast<int32_t>(member ? x : -kInfinity<float>));
    return bit_cast<float>(flip(warp::maximum(ordered)));
  }

  Aabb start_, speed_, slowness_;
  float length_;
};

/// A warp's shared memory.
struct BoxList {
  static constexpr int kCapacity = 128;

  int32_t ranks[kCapacity];
  int32_t stack[kCapacity];
  Steps spans[kCapacity];  ///< Over all lanes, counted from the start of the window.
};

enum class Lineup : uint8_t {
  Abreast,  ///< The lanes are at the same t. Their lattices need not begin there.
  AtOnce,   ///< Each lane is at its ray's next step.
};

template <class Real>
class Beam {
 public:
  BACKLIT_DEVICE Beam(BoxList& list, const BoxSet<Real>& set, const Ray<Real>& ray, Lineup lineup)
      : list_(list), set_(set), base_(ray.steps.begin), scanned_(set.count) {
    if (lineup == Lineup::AtOnce) return;
    const Real t = ray.time(base_);
    const Real least = warp::minimum(ray.steps.any() ? t : Real(kInfinity<Real>));
    base_ -= static_cast<int32_t>(clamp(rint((t - least) / ray.step), Real(0), Real(0x1p20)));
  }

  /// Lists the next boxes. False once no lane has steps left.
  BACKLIT_DEVICE bool advance(const Ray<Real>& ray) {
    if (scanned_ >= set_.count || !warp::any(window(ray).any())) {
      if (member_) base_ += length_;
      scanned_ = set_.count;
      if (count_ <= BoxList::kCapacity / 4) wanted_ = 2 * min(wanted_, kWholeRay / 2);
    }
    for (;;) {
      const bool live = max(base_, ray.steps.begin) < ray.steps.end;
      const uint32_t live_lanes = warp::ballot(live);
      if (live_lanes == 0) return false;
      member_ = live && (warp::lane() ^ lowest_bit(live_lanes)) < lanes_;
      length_ = warp::maximum(member_ ? ray.steps.end - base_ : 0);
      length_ = scanned_ < set_.count ? 1 : min(length_, wanted_);

      const Envelope envelope(ray, base_, length_, member_);
      warp::sync();
      if (scanned_ < set_.count) return scan(envelope);
      if (gather(envelope)) return true;

      const float width = envelope.width();
      if (lanes_ > 1 && width > size_of_boxes() && (width > envelope.travel() || length_ == 1)) {
        lanes_ /= 2;
        wanted_ = kWholeRay;
      } else if (length_ > 1) {
        wanted_ = length_ / 2;
      } else {
        scanned_ = 0;
      }
    }
  }

  [[nodiscard]] BACKLIT_DEVICE int count() const { return count_; }
  [[nodiscard]] BACKLIT_DEVICE int32_t rank(int i) const { return list_.ranks[i]; }

  /// The lane's step at the start of the window, and the window's length. A list that is longer
  /// than one step is complete.
  [[nodiscard]] BACKLIT_DEVICE int32_t base() const { return base_; }
  [[nodiscard]] BACKLIT_DEVICE int32_t length() const { return length_; }

  /// The steps that the lane has yet to take in the window.
  [[nodiscard]] BACKLIT_DEVICE Steps window(const Ray<Real>& ray) const {
    return {max(base_, ray.steps.begin), member_ ? min(base_ + length_, ray.steps.end) : 0};
  }

  /// Sorts the list by rank, and keeps the boxes that some ray meets. What follows needs this.
  BACKLIT_DEVICE void order(const Ray<Real>& ray) {
    for (int i = warp::lane(); i < count_; i += warp::kSize) {
      const int32_t rank = list_.ranks[i];
      int place = 0;
      for (int other = 0; other < count_; ++other) place += list_.ranks[other] < rank ? 1 : 0;
      list_.stack[place] = rank;
    }
    warp::sync();

    const Steps own = window(ray);
    const int listed = std::exchange(count_, 0);
    for (int i = 0; i < listed; ++i) {
      const int32_t rank = list_.stack[i];
      const Steps steps = ray.steps_near(set_.boxes[set_.index_of(rank)], own);
      const Steps span{warp::minimum(steps.any() ? steps.begin - base_ : length_),
                       warp::maximum(steps.any() ? steps.end - base_ : 0)};
      if (!span.any()) continue;
      if (warp::lane() == 0) {
        list_.ranks[count_] = rank;
        list_.spans[count_] = span;
      }
      ++count_;
    }
    warp::sync();
  }

  /// The first step of the window, from `step` on, that is in some box's span; or else its length.
  [[nodiscard]] BACKLIT_DEVICE int32_t skip_gap(int32_t step) const {
    int32_t next = length_;
    BACKLIT_DO_NOT_UNROLL
    for (int i = warp::lane(); i < count_; i += warp::kSize) {
      const Steps span = list_.spans[i];
      if (span.end > step) next = min(span.begin, next);
    }
    return max(warp::minimum(next), step);
  }

  /// Calls `visit(rank)` in order for each box whose span overlaps `steps` of the window.
  template <class Visitor>
  BACKLIT_DEVICE void for_each_box(Steps steps, Visitor&& visit) const {
    for (int first = 0; first < count_; first += warp::kSize) {
      const Steps span = list_.spans[first + warp::lane()];
      uint32_t boxes = warp::ballot(first + warp::lane() < count_ && span.begin < steps.end &&
                                    span.end > steps.begin);
      for (; boxes != 0; boxes &= boxes - 1) visit(list_.ranks[first + lowest_bit(boxes)]);
    }
  }

  /// Calls `visit(at, is_sample)` on all lanes together, for the window's samples in order. It may
  /// end the ray.
  template <class Visitor>
  BACKLIT_DEVICE void for_each_sample(const Ray<Real>& ray, Visitor&& visit) const {
    for (int32_t offset = skip_gap(0); offset < length_; offset = skip_gap(offset + 1)) {
      const int32_t step = base_ + offset;
      if (!warp::any(member_ && step < ray.steps.end)) return;
      const bool begun = member_ && step >= ray.steps.begin;
      const Vec3<Real> point = ray.point(step);
      for_each_box({offset, offset + 1}, [&](int32_t rank) {
        const int32_t index = set_.index_of(rank);
        const Vec3<Real> y = Box<Real>(set_.boxes[index]).local(point);
        visit(Visit<Real>{{step, rank}, set_.offset + index, y},
              begun & (step < ray.steps.end) & is_inside(y));
      });
    }
  }

 private:
  static constexpr int32_t kWholeRay = 1 << 30;

  /// Appends the `value` of each lane that `has` one. False if they do not fit.
  static BACKLIT_DEVICE bool append(int32_t* values, int& count, bool has, int32_t value) {
    const uint32_t lanes = warp::ballot(has);
    if (count + count_bits(lanes) > BoxList::kCapacity) return false;
    if (has) values[count + count_bits(lanes & warp::lanes_below())] = value;
    count += count_bits(lanes);
    return true;
  }

  /// False on overflow.
  BACKLIT_DEVICE bool gather(const Envelope& envelope) {
    count_ = 0;
    int pending = 0;
    bool fits = append(list_.stack, pending, warp::lane() == 0, 0);
    while (fits && pending > 0) {
      warp::sync();
      const bool works = warp::lane() < pending;
      pending = max(pending - warp::kSize, 0);
      const BvhNode node = load_node(set_.nodes, works ? list_.stack[pending + warp::lane()] : 0);
      warp::sync();
      BACKLIT_UNROLL
      for (int side = 0; side < 2; ++side) {
        const int32_t child = node.children[side];
        const bool met = works & envelope.meets(node.bounds[side]);
        fits &= append(list_.stack, pending, met && child >= 0, child);
        fits &= append(list_.ranks, count_, met && child < 0, set_.rank_of(child < 0 ? ~child : 0));
      }
    }
    warp::sync();
    return fits;
  }

  BACKLIT_DEVICE bool scan(const Envelope& envelope) {
    for (count_ = 0; scanned_ < set_.count; scanned_ += warp::kSize) {
      const int32_t rank = scanned_ + warp::lane();
      const bool near = rank < set_.count && envelope.starts_near(set_.boxes[set_.index_of(rank)]);
      if (!append(list_.ranks, count_, near, rank)) break;
    }
    warp::sync();
    return true;
  }

  /// The shortest side, on average, of some of the boxes listed.
  [[nodiscard]] BACKLIT_DEVICE float size_of_boxes() const {
    float size = 0;
    if (warp::lane() < count_) {
      const auto& rows = set_.boxes[set_.index_of(list_.ranks[warp::lane()])].rows;
      const Real greatest =
          max(dot(rows[0], rows[0]), max(dot(rows[1], rows[1]), dot(rows[2], rows[2])));
      size = 2 * rsqrtf(static_cast<float>(greatest));
    }
    return warp::sum(size) * reciprocal(static_cast<float>(clamp(count_, 1, warp::kSize)));
  }

  BoxList& list_;
  const BoxSet<Real>& set_;
  int32_t base_;
  int32_t scanned_;  ///< The next rank to scan; past the last unless a scan is under way.
  int32_t length_ = 0;
  int32_t wanted_ = kWholeRay;
  int lanes_ = warp::kSize;  ///< How many take a window together.
  int count_ = 0;
  bool member_ = false;
};

}  // namespace backlit::volumes
