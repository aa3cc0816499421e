// The surfaces that a ray has found but not yet crossed. They are appended as they come and sorted
// in batches, the nearest last.
#pragma once

#include "core/scalar.h"

namespace backlit::ellipsoids {

/// Which end of which hit. What a hit's id stands for is up to the source that found it.
struct Crossing {
  uint32_t bits;

  static BACKLIT_HD Crossing entry(uint32_t id) { return {2 * id}; }
  static BACKLIT_HD Crossing exit(uint32_t id) { return {2 * id + 1}; }
  [[nodiscard]] BACKLIT_HD uint32_t id() const { return bits / 2; }
  [[nodiscard]] BACKLIT_HD bool is_exit() const { return bits % 2 != 0; }
};

/// Room for the queues of `Lanes` rays, interleaved so that a warp never has a bank conflict.
template <class Real, int Capacity, int Lanes>
struct EventStorage {
  Real distances[Capacity * Lanes];
  Crossing crossings[Capacity * Lanes];
};

template <class Real, int Capacity, int Lanes = 1>
class EventQueue {
 public:
  using Storage = EventStorage<Real, Capacity, Lanes>;

  BACKLIT_HD explicit EventQueue(Storage& storage, int lane = 0) : storage_(storage), lane_(lane) {}

  [[nodiscard]] BACKLIT_HD int size() const { return size_; }

  /// Whether to sort before taking another hit. Small batches let a ray end early.
  [[nodiscard]] BACKLIT_HD bool needs_sort() const {
    return size_ > Capacity - 2 || size_ >= sorted_ + 16;
  }

  BACKLIT_HD void clear() { size_ = sorted_ = 0; }

  BACKLIT_HD void push(Real t, Crossing which) {
    distance(size_) = t;
    crossing(size_++) = which;
  }

  BACKLIT_HD void sort() {
    for (int next = sorted_; next < size_; ++next) {
      const Real t = distance(next);
      const Crossing which = crossing(next);
      int slot = next;
      for (; slot > 0 && distance(slot - 1) < t; --slot) move(slot - 1, slot);
      distance(slot) = t;
      crossing(slot) = which;
    }
  }

  // The rest need a sorted queue, and `trim` must come before the next `push`.

  [[nodiscard]] BACKLIT_HD Real nearest() const {
    return size_ > 0 ? distance(size_ - 1) : kInfinity<Real>;
  }

  BACKLIT_HD Crossing pop() { return crossing(--size_); }

  /// Frees a quarter of the queue by dropping the farthest events, if it must. Returns the distance
  /// before which none was lost.
  BACKLIT_HD Real trim() {
    constexpr int kKept = Capacity * 3 / 4;
    Real intact = kInfinity<Real>;
    if (const int dropped = size_ - kKept; dropped > 0) {
      intact = distance(dropped - 1);
      for (int slot = 0; slot < kKept; ++slot) move(slot + dropped, slot);
      size_ = kKept;
    }
    sorted_ = size_;
    return intact;
  }

 protected:
  [[nodiscard]] BACKLIT_HD Real& distance(int slot) const {
    return storage_.distances[slot * Lanes + lane_];
  }
  [[nodiscard]] BACKLIT_HD Crossing& crossing(int slot) const {
    return storage_.crossings[slot * Lanes + lane_];
  }

 private:
  BACKLIT_HD void move(int from, int to) {
    distance(to) = distance(from);
    crossing(to) = crossing(from);
  }

  Storage& storage_;
  int lane_;
  int size_ = 0;
  int sorted_ = 0;
};

/// Deep enough that a second pass is rare, at no cost to the rays that need less.
template <class Real>
using CpuEventQueue = EventQueue<Real, 256>;

}  // namespace backlit::ellipsoids
