// The event queues of a warp, in shared memory. Each lane sorts its own in registers, with
// Batcher's odd-even merge network: no branch, no divergence, and two instructions per comparison.
//
// A key is the distance's bits, counted from the nearest event's, above its slot's, inverted.
// That is exact while the farthest event is within 256 times the nearest; insertion handles the
// rest.
#pragma once

#include "core/cuda/warp.cuh"
#include "ellipsoids/integral/event_queue.h"

namespace backlit::ellipsoids {

/// Sorts into descending order. Comparisons that reach past the array are left out.
template <int Size>
struct SortingNetwork {
  template <int First, int Count>
  static BACKLIT_DEVICE void sort(uint32_t (&keys)[Size]) {
    if constexpr (Count > 1 && First < Size) {
      sort<First, Count / 2>(keys);
      sort<First + Count / 2, Count / 2>(keys);
      if constexpr (First + Count / 2 < Size) merge<First, Count, 1>(keys);
    }
  }

 private:
  template <int First, int Count, int Stride>
  static BACKLIT_DEVICE void merge(uint32_t (&keys)[Size]) {
    if constexpr (2 * Stride < Count) {
      merge<First, Count, 2 * Stride>(keys);
      merge<First + Stride, Count, 2 * Stride>(keys);
      BACKLIT_UNROLL
      for (int i = Stride; i + Stride < Count; i += 2 * Stride) {
        order(keys, First + i, First + i + Stride);
      }
    } else {
      order(keys, First, First + Stride);
    }
  }

  static BACKLIT_DEVICE void order(uint32_t (&keys)[Size], int i, int j) {
    if (j >= Size) return;
    const uint32_t lesser = min(keys[i], keys[j]);
    keys[i] = max(keys[i], keys[j]);
    keys[j] = lesser;
  }
};

template <class Real, int Capacity, class Bits>
class WarpEventQueue : public EventQueue<Real, Capacity, warp::kSize, Bits> {
  using Base = EventQueue<Real, Capacity, warp::kSize, Bits>;
  static constexpr int kSlotBits = 6;
  static constexpr uint32_t kLastSlot = (1 << kSlotBits) - 1;
  static_assert(Capacity <= 1 << kSlotBits);

 public:
  BACKLIT_DEVICE explicit WarpEventQueue(typename Base::Storage& storage)
      : Base(storage, warp::lane()) {}

  /// The network costs the same however few events are new.
  [[nodiscard]] BACKLIT_DEVICE int room() const { return (Capacity - this->size()) / 2; }

  BACKLIT_DEVICE void clear() {
    Base::clear();
    note_range();
  }

  BACKLIT_DEVICE void push(Real t, Crossing which) {
    Base::push(t, which);
    nearest_ = min(t, nearest_);
    farthest_ = max(t, farthest_);
  }

  /// All lanes must call this together.
  BACKLIT_DEVICE void sort() {
    if constexpr (std::is_same_v<Real, float>) {
      const int longest = warp::maximum(this->size());
      const uint32_t base = bit_cast<uint32_t>(nearest_) - 1;
      const bool fits = nearest_ > 0 && (bit_cast<uint32_t>(farthest_) - base) >> 26 == 0;
      if (fits && longest > Capacity / 2) return sort_first<Capacity>(base);
      if (fits && longest > 4) return sort_first<Capacity / 2>(base);
    }
    Base::sort();
  }

  BACKLIT_DEVICE Real trim() {
    const Real intact = Base::trim();
    note_range();
    return intact;
  }

 private:
  BACKLIT_DEVICE void note_range() {
    nearest_ = this->nearest();
    farthest_ = this->size() > 0 ? this->distance(0) : 0;
  }

  template <int Size>
  BACKLIT_DEVICE void sort_first(uint32_t base) {
    uint32_t keys[Size];
    BACKLIT_UNROLL
    for (int slot = 0; slot < Size; ++slot) {
      const uint32_t offset = bit_cast<uint32_t>(this->distance(slot)) - base;
      keys[slot] = slot < this->size() ? (offset << kSlotBits) + (kLastSlot - slot) : kLastSlot;
    }
    SortingNetwork<Size>::template sort<0, 1 << kSlotBits>(keys);
    BACKLIT_UNROLL
    for (int slot = 0; slot < Size; ++slot) {
      this->distance(slot) = bit_cast<float>((keys[slot] >> kSlotBits) + base);
      keys[slot] = this->crossing(~keys[slot] & kLastSlot);
    }
    BACKLIT_UNROLL
    for (int slot = 0; slot < Size; ++slot) this->crossing(slot) = static_cast<Bits>(keys[slot]);
  }

  Real nearest_ = kInfinity<Real>, farthest_ = 0;
};

/// The rays of a warp go round a sweep's loops together.
struct WarpTeam {
  static BACKLIT_DEVICE bool any(bool vote) { return warp::any(vote); }
  static BACKLIT_DEVICE int count(bool vote) { return count_bits(warp::ballot(vote)); }
};

}  // namespace backlit::ellipsoids
