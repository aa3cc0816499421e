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

/// Sorts into descending order. Comparisons that reach beyond the array are left out.
template <int Size>
struct SortingNetwork {
  template <int First = 0, int Count = std::bit_ceil(unsigned{Size})>
  static BACKLIT_DEVICE void sort(uint32_t (&keys)[Size]) {
    if constexpr (Count > 1 && First < Size) {
      sort<First, Count / 2>(keys);
      sort<First + Count / 2, Count / 2>(keys);
      if constexpr (First + Count / 2 < Size) merge<First, Count, 1>(keys);
    }
  }

  static BACKLIT_DEVICE void merge_halves(uint32_t (&keys)[Size]) {
    constexpr int kCount = std::bit_ceil(unsigned{Size});
    merge<(Size - kCount) / 2, kCount, 1>(keys);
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
    if (i < 0 || j >= Size) return;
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
  static constexpr int kHalf = Capacity / 2;
  static_assert(Capacity <= 1 << kSlotBits && Capacity % 2 == 0);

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
  template <int Unrolled>
  BACKLIT_DEVICE void sort() {
    if constexpr (std::is_same_v<Real, float>) {
      const int longest = warp::maximum(this->size());
      const uint32_t base = bit_cast<uint32_t>(nearest_) - 1;
      const bool fits = nearest_ > 0 && (bit_cast<uint32_t>(farthest_) - base) >> 26 == 0;
      if (fits && longest > 4) return sort_by_halves<Unrolled>(base, longest > kHalf);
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

  template <int Unrolled>
  BACKLIT_DEVICE void sort_by_halves(uint32_t base, bool both) {
    uint32_t keys[Capacity];
    uint32_t half[kHalf]{};
    const auto sort_half = [&](int first) {
      BACKLIT_UNROLL
      for (int i = 0; i < kHalf; ++i) {
        const int slot = first + i;
        const uint32_t offset = bit_cast<uint32_t>(this->distance(slot)) - base;
        keys[kHalf + i] = half[i];
        half[i] = slot < this->size() ? (offset << kSlotBits) + (kLastSlot - slot) : kLastSlot;
      }
      SortingNetwork<kHalf>::sort(half);
    };
    if constexpr (Unrolled == 1) {
      BACKLIT_DO_NOT_UNROLL
      for (int first = both ? kHalf : 0; first >= 0; first -= kHalf) sort_half(first);
    } else {
      if (both) sort_half(kHalf);
      sort_half(0);
    }
    BACKLIT_UNROLL
    for (int i = 0; i < kHalf; ++i) keys[i] = half[i];

    // Every crossing is read before any is overwritten.
    const auto unpack = [&](int first) {
      BACKLIT_UNROLL
      for (int slot = first; slot < first + kHalf; ++slot) {
        this->distance(slot) = bit_cast<float>((keys[slot] >> kSlotBits) + base);
        keys[slot] = this->crossing(~keys[slot] & kLastSlot);
      }
    };
    const auto store = [&](int first) {
      BACKLIT_UNROLL
      for (int slot = first; slot < first + kHalf; ++slot) {
        this->crossing(slot) = static_cast<Bits>(keys[slot]);
      }
    };
    if (both) {
      SortingNetwork<Capacity>::merge_halves(keys);
      unpack(kHalf);
    }
    unpack(0);
    store(0);
    if (both) store(kHalf);
  }

  Real nearest_ = kInfinity<Real>, farthest_ = 0;
};

/// The rays of a warp go round a sweep's loops together.
struct WarpTeam {
  static BACKLIT_DEVICE bool any(bool vote) { return warp::any(vote); }
  static BACKLIT_DEVICE int count(bool vote) { return count_bits(warp::ballot(vote)); }
};

}  // namespace backlit::ellipsoids
