// Packet traversal: finding the boxes that a warp's rays meet, any number of them, in a short list
// in shared memory.
//
// The warp takes a window of steps at a time. It bounds its rays over the window by one swept box,
// and traverses the BVH with that, a lane to a node. If the list overflows, the window is halved;
// or the lanes are, where the rays lie far apart. If a single step still overflows it, all boxes
// are scanned in order and handed over a list at a time.
#pragma once

#include <utility>

#include "volumes/march/march.h"
#include "volumes/march/packet_bounds.cuh"

namespace backlit::volumes {

/// A warp's shared memory.
struct alignas(16) BoxList {
  static constexpr int kCapacity = 128;

  int32_t boxes[kCapacity];
  int32_t stack[kCapacity];
  Steps spans[kCapacity];  ///< Over all lanes, counted from the start of the window.
};

enum class Alignment : uint8_t {
  SameDepth,  ///< The lanes are at the same t. Their lattices need not begin there.
  NextStep,   ///< Each lane is at its ray's next step.
};

/// With `kOrdered`, its lists are in order of rank and have spans.
template <class Real, bool kOrdered = true>
class RayPacket {
 public:
  BACKLIT_DEVICE RayPacket(BoxList& list, const BoxSet<Real>& set, const Ray<Real>& ray,
                           Alignment alignment)
      : list_(list), set_(set), base_(ray.steps.begin) {
    if (alignment == Alignment::NextStep) return;
    const Real t = ray.time(base_);
    const Real least = warp::minimum(ray.steps.any() ? t : Real(kInfinity<Real>));
    base_ -= static_cast<int32_t>(clamp(rint((t - least) / ray.step), Real(0), Real(0x1p20)));
  }

  /// Lists the next boxes. False once no lane has steps left.
  BACKLIT_DEVICE bool advance(const Ray<Real>& ray) {
    if (scanned_ >= set_.count || !warp::any(window(ray).any())) {
      if (active_) base_ += length_;
      scanned_ = kNoScan;
      if (count_ <= BoxList::kCapacity / 4) wanted_ = min(2 * wanted_, int32_t{kLongest});
    }
    for (;;) {
      const bool live = max(base_, ray.steps.begin) < ray.steps.end;
      const uint32_t live_lanes = warp::ballot(live);
      if (live_lanes == 0) return false;
      active_ = live && (warp::lane() ^ lowest_bit(live_lanes)) < lanes_;
      length_ = warp::maximum(active_ ? ray.steps.end - base_ : 0);
      length_ = scanned_ < set_.count ? 1 : min(length_, wanted_);

      const PacketBounds bounds(ray, base_, length_, active_);
      warp::sync();
      const bool scanning = scanned_ < set_.count;
      if (scanning) scan(bounds);
      if (scanning || gather(bounds)) {
        const bool loose = cull(bounds);
        if constexpr (kOrdered) {
          sort(bounds);
          if (loose) tighten(ray);
        }
        return true;
      }

      const float width = bounds.width();
      const bool wide = width > size_of_boxes() && (width > bounds.travel() || length_ == 1);
      if (lanes_ > 1 && warp::any(wide)) {
        lanes_ /= 2;
        wanted_ = kLongest;
      } else if (length_ > 1) {
        wanted_ = length_ / 2;
      } else {
        scanned_ = 0;
      }
    }
  }

  [[nodiscard]] BACKLIT_DEVICE int count() const { return count_; }
  [[nodiscard]] BACKLIT_DEVICE int32_t box(int i) const {
    return kOrdered ? list_.boxes[i] : list_.stack[i];
  }

  /// Whether the list has all of the window's boxes.
  [[nodiscard]] BACKLIT_DEVICE bool is_complete() const { return scanned_ == kNoScan; }

  /// The lane's step at the start of the window, and the window's length.
  [[nodiscard]] BACKLIT_DEVICE int32_t base() const { return base_; }
  [[nodiscard]] BACKLIT_DEVICE int32_t length() const { return length_; }

  /// The steps that the lane has yet to take in the window.
  [[nodiscard]] BACKLIT_DEVICE Steps window(const Ray<Real>& ray) const {
    return {max(base_, ray.steps.begin), active_ ? min(base_ + length_, ray.steps.end) : 0};
  }

  /// The first step of the window, from `step` on, that is in some box's span; or else its length.
  [[nodiscard]] BACKLIT_DEVICE int32_t skip_gap(int32_t step) const {
    int32_t next = length_;
    BACKLIT_DO_NOT_UNROLL
    for (int first = 0; first < count_; first += warp::kSize) {
      const Steps span = list_.spans[first + warp::lane()];
      if (first + warp::lane() < count_ && span.end > step) next = min(span.begin, next);
    }
    return max(warp::minimum(next), step);
  }

  /// Calls `visit(index)` in order for each box whose span overlaps `steps` of the window, and
  /// returns whether there was one.
  template <class Visitor>
  BACKLIT_DEVICE bool for_each_box(Steps steps, Visitor&& visit) const {
    uint32_t seen = 0;
    for (int first = 0; first < count_; first += warp::kSize) {
      const Steps span = list_.spans[first + warp::lane()];
      uint32_t boxes = warp::ballot(first + warp::lane() < count_ && span.begin < steps.end &&
                                    span.end > steps.begin);
      seen |= boxes;
      for (; boxes != 0; boxes &= boxes - 1) visit(list_.boxes[first + lowest_bit(boxes)]);
    }
    return seen != 0;
  }

  /// Calls `visit(at, is_sample)` on all lanes together, for the window's samples in order. It may
  /// end the ray.
  template <class Visitor>
  BACKLIT_DEVICE void for_each_sample(const Ray<Real>& ray, Visitor&& visit) const {
    for (int32_t offset = skip_gap(0); offset < length_;) {
      const int32_t step = base_ + offset;
      if (!warp::any(active_ && step < ray.steps.end)) return;
      const bool begun = active_ && step >= ray.steps.begin;
      const Vec3<Real> point = ray.point(step);
      const bool any = for_each_box({offset, offset + 1}, [&](int32_t index) {
        const Vec3<Real> y = set_[index].local(point);
        visit(Visit<Real>{{step, set_.rank_of(index)}, set_.id_of(index), y},
              begun & (step < ray.steps.end) & is_inside(y));
      });
      offset = any ? offset + 1 : skip_gap(offset + 1);
    }
  }

 private:
  static constexpr int32_t kLongest = 1 << 23;  ///< Float32 counts its steps exactly.
  static constexpr int32_t kNoScan = std::numeric_limits<int32_t>::max();

  /// Appends the `value` of each lane that `has` one. False if they do not fit.
  static BACKLIT_DEVICE bool append(int32_t* values, int& count, bool has, int32_t value) {
    const uint32_t lanes = warp::ballot(has);
    const bool fits = count + count_bits(lanes) <= BoxList::kCapacity;
    if (has & fits) values[count + count_bits(lanes & warp::lanes_below())] = value;
    count += fits ? count_bits(lanes) : 0;
    return fits;
  }

  /// False on overflow.
  BACKLIT_DEVICE bool gather(const PacketBounds& bounds) {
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
        const bool met = works & bounds.meets(node.bounds[side]);
        fits &= append(list_.stack, pending, met && child >= 0, child);
        fits &= append(list_.boxes, count_, met && child < 0, ~child);
      }
    }
    warp::sync();
    return fits;
  }

  BACKLIT_DEVICE void scan(const PacketBounds& bounds) {
    for (count_ = 0; scanned_ < set_.count; scanned_ += warp::kSize) {
      const int32_t rank = scanned_ + warp::lane();
      const bool near = rank < set_.count && bounds.steps_near(set_[set_.index_of(rank)]).any();
      if (!append(list_.boxes, count_, near, set_.index_of(rank))) break;
    }
    warp::sync();
  }

  /// Moves to the stack the boxes that the packet meets, and not just their AABBs. Returns
  /// whether it is too wide beside any of them to speak for its rays.
  BACKLIT_DEVICE bool cull(const PacketBounds& bounds) {
    constexpr Real kWidest = 0.75;  // Past this, most visits to a box would find no ray in it.
    bool loose = false;
    const int listed = std::exchange(count_, 0);
    for (int first = 0; first < listed; first += warp::kSize) {
      const int i = first + warp::lane();
      const int32_t index = list_.boxes[min(i, listed - 1)];
      const Box<Real> box = set_[index];
      const bool near = i < listed && bounds.steps_near(box).any();
      const Vec3<Real> radius = bounds.radius_in(box);
      loose |= near && !(max(radius.x, max(radius.y, radius.z)) < kWidest);
      append(list_.stack, count_, near, index);
    }
    warp::sync();
    return warp::any(loose);
  }

  /// Moves them back in order of rank, each with the packet's span.
  BACKLIT_DEVICE void sort(const PacketBounds& bounds) {
    for (int first = 0; first < count_; first += warp::kSize) {
      const int32_t index = list_.stack[min(first + warp::lane(), count_ - 1)];
      int place = 0;
      for (int i = 0; i < count_; ++i) place += set_.precedes(list_.stack[i], index) ? 1 : 0;
      if (first + warp::lane() >= count_) continue;
      list_.boxes[place] = index;
      list_.spans[place] = bounds.steps_near(set_[index]);
    }
    warp::sync();
  }

  /// Narrows each span to that of the rays themselves.
  BACKLIT_DEVICE void tighten(const Ray<Real>& ray) {
    const Steps own = window(ray);
    for (int i = 0; i < count_; ++i) {
      const Steps steps = ray.steps_near(set_[list_.boxes[i]], own);
      const Steps span{warp::minimum(steps.any() ? steps.begin - base_ : length_),
                       warp::maximum(steps.any() ? steps.end - base_ : 0)};
      if (warp::lane() == 0) list_.spans[i] = span;
    }
    warp::sync();
  }

  /// The shortest side, on average, of some of the boxes listed.
  [[nodiscard]] BACKLIT_DEVICE float size_of_boxes() const {
    float size = 0;
    if (warp::lane() < count_) {
      const auto [centre, rows] = set_[list_.boxes[warp::lane()]];
      const Real greatest =
          max(dot(rows[0], rows[0]), max(dot(rows[1], rows[1]), dot(rows[2], rows[2])));
      size = 2 * rsqrtf(static_cast<float>(greatest));
    }
    return warp::sum(size) * reciprocal(static_cast<float>(clamp(count_, 1, warp::kSize)));
  }

  BoxList& list_;
  const BoxSet<Real>& set_;
  int32_t base_;
  int32_t scanned_ = kNoScan;  ///< The next rank to scan.
  int32_t length_ = 0;
  int32_t wanted_ = kLongest;
  int lanes_ = warp::kSize;  ///< How many take a window together.
  int count_ = 0;
  bool active_ = false;
};

}  // namespace backlit::volumes
