// The hits that a ray's adjoint has entered and not yet left, each with the state at its entry.
#pragma once

#include "ellipsoids/integral/integral.h"

namespace backlit::ellipsoids {

/// Once it `is_full`, it has room for `Spare` more. The tables of `Lanes` rays are interleaved.
template <class Real, int Spare, int Lanes = 1>
class OpenHits {
  /// Deeper than fitted scenes overlap.
  static constexpr int kUsual = 64;

 public:
  static constexpr int kSpare = Spare;

  struct Storage {
    uint32_t ids[kUsual + Spare][Lanes];
    AdjointState<Real> states[kUsual + Spare][Lanes];
  };

  BACKLIT_HD explicit OpenHits(Storage& storage, int lane = 0) : storage_(storage), lane_(lane) {}

  [[nodiscard]] BACKLIT_HD bool is_full() const { return size_ >= kUsual; }
  BACKLIT_HD void clear() { size_ = 0; }

  BACKLIT_HD void put(uint32_t id, const AdjointState<Real>& state) { set(size_++, id, state); }

  BACKLIT_HD AdjointState<Real> take(uint32_t id, const AdjointState<Real>& if_absent) {
    int slot = size_ - 1;
    while (slot >= 0 && storage_.ids[slot][lane_] != id) --slot;
    if (slot < 0) return if_absent;
    const AdjointState<Real> state = storage_.states[slot][lane_];
    if (slot < --size_) set(slot, storage_.ids[size_][lane_], storage_.states[size_][lane_]);
    return state;
  }

 private:
  BACKLIT_HD void set(int slot, uint32_t id, const AdjointState<Real>& state) {
    storage_.ids[slot][lane_] = id;
    storage_.states[slot][lane_] = state;
  }

  Storage& storage_;
  int lane_;
  int size_ = 0;
};

}  // namespace backlit::ellipsoids
