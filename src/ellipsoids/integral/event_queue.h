// The surfaces that a ray has found but not yet crossed. They are appended as they come and sorted
// in batches, the nearest last. Of those that tie, the one that came last is crossed first.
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

  /// What the medium gains here, of a quantity that the hit has.
  template <class Real>
  [[nodiscard]] BACKLIT_HD Real gain(Real amount) const {
    using Bits = BitsOf<Real>;
    return bit_cast<Real>(bit_cast<Bits>(amount) ^ Bits{bits} << (8 * sizeof(Bits) - 1));
  }
};

/// Room for the queues of `Lanes` rays, interleaved against bank conflicts.
template <class Real, int Capacity, int Lanes, class Bits>
struct EventStorage {
  Real distances[Capacity * Lanes];
  Bits crossings[Capacity * Lanes];
};

template <class Real, int Capacity, int Lanes = 1, class Bits = uint32_t>
class EventQueue {
 public:
  using Storage = EventStorage<Real, Capacity, Lanes, Bits>;
  static constexpr int kCapacity = Capacity;

  BACKLIT_HD explicit EventQueue(Storage& storage, int lane = 0)
      : storage_(storage), lane_(lane), top_(lane) {}

  [[nodiscard]] BACKLIT_HD int size() const { return static_cast<uint32_t>(top_) / Lanes; }

  /// How many more hits to take before sorting. Small batches let a ray end early.
  [[nodiscard]] BACKLIT_HD int room() const { return (min(Capacity, sorted_ + 17) - size()) / 2; }

  BACKLIT_HD void clear() {
    top_ = lane_;
    sorted_ = 0;
  }

  BACKLIT_HD void push(Real t, Crossing which) {
    storage_.distances[top_] = t;
    storage_.crossings[top_] = static_cast<Bits>(which.bits);
    top_ += Lanes;
  }

  template <int /*Unrolled*/ = 1>
  BACKLIT_HD void sort() {
    for (int next = sorted_; next < size(); ++next) {
      const Real t = distance(next);
      const Bits which = crossing(next);
      int slot = next;
      for (; slot > 0 && distance(slot - 1) < t; --slot) move(slot - 1, slot);
      distance(slot) = t;
      crossing(slot) = which;
    }
  }

  // The rest need a sorted queue, and `trim` must come before the next `push`.

  [[nodiscard]] BACKLIT_HD Real nearest() const {
    return top_ >= Lanes ? storage_.distances[top_ - Lanes] : kInfinity<Real>;
  }

  BACKLIT_HD Crossing pop() { return {storage_.crossings[top_ -= Lanes]}; }

  /// Frees a quarter of the queue by dropping the farthest events, if it must. Returns the distance
  /// before which none was lost.
  BACKLIT_HD Real trim() {
    constexpr int kKept = Capacity * 3 / 4;
    Real intact = kInfinity<Real>;
    if (const int dropped = size() - kKept; dropped > 0) {
      intact = distance(dropped - 1);
      BACKLIT_UNROLL_BY(2)
      for (int slot = 0; slot < kKept; ++slot) move(slot + dropped, slot);
      top_ -= dropped * Lanes;
    }
    sorted_ = size();
    return intact;
  }

 protected:
  [[nodiscard]] BACKLIT_HD Real& distance(int slot) const {
    return storage_.distances[slot * Lanes + lane_];
  }
  [[nodiscard]] BACKLIT_HD Bits& crossing(int slot) const {
    return storage_.crossings[slot * Lanes + lane_];
  }

 private:
  BACKLIT_HD void move(int from, int to) {
    distance(to) = distance(from);
    crossing(to) = crossing(from);
  }

  Storage& storage_;
  int lane_;
  int top_;  // Where in the storage the next event goes.
  int sorted_ = 0;
};

/// Deep enough that a second pass is rare, at no cost to the rays that need less.
template <class Real>
using CpuEventQueue = EventQueue<Real, 256>;

}  // namespace backlit::ellipsoids
