// Warp-wide operations. All 32 lanes must make each call together.
#pragma once

#include <cuda_runtime.h>

#include "core/vec.h"

namespace backlit::warp {

inline constexpr int kSize = 32;
inline constexpr uint32_t kAllLanes = 0xffffffffU;

BACKLIT_DEVICE int lane() { return static_cast<int>(threadIdx.x % kSize); }

/// A bit for each lane below the caller's.
BACKLIT_DEVICE uint32_t lanes_below() { return (1U << lane()) - 1; }

BACKLIT_DEVICE void sync() { __syncwarp(); }
BACKLIT_DEVICE uint32_t ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }
BACKLIT_DEVICE bool any(bool vote) { return __any_sync(kAllLanes, vote) != 0; }
BACKLIT_DEVICE bool all(bool vote) { return __all_sync(kAllLanes, vote) != 0; }

/// Gives each lane that `wants` one the next slot of a list, whose `count` all lanes keep.
BACKLIT_DEVICE uint32_t take_slot(uint32_t& count, bool wants) {
  const uint32_t takers = ballot(wants);
  const uint32_t slot = count + count_bits(takers & lanes_below());
  count += count_bits(takers);
  return slot;
}

/// The lanes whose `key` is the caller's.
template <class Key>
BACKLIT_DEVICE uint32_t match(Key key) {
  return __match_any_sync(kAllLanes, key);
}

/// The `value` of lane `source`, for any type made of 32-bit words.
template <class T>
BACKLIT_DEVICE T read(const T& value, int source) {
  constexpr int kWords = sizeof(T) / 4;
  auto words = bit_cast<Vec<uint32_t, kWords>>(value);
  BACKLIT_UNROLL
  for (int i = 0; i < kWords; ++i) words[i] = __shfl_sync(kAllLanes, words[i], source);
  return bit_cast<T>(words);
}

/// Gives every lane all lanes' values, folded by a commutative `combine`.
template <class T, class Combine>
BACKLIT_DEVICE T reduce(T value, const Combine& combine) {
  BACKLIT_UNROLL
  for (int step = kSize / 2; step > 0; step /= 2)
    value = combine(value, read(value, lane() ^ step));
  return value;
}

template <class T>
BACKLIT_DEVICE T sum(const T& value) {
  return reduce(value, [](const T& a, const T& b) { return a + b; });
}

/// Sums each term over groups of `Lanes` lanes. Lane l of a group gets the totals of terms l,
/// l + Lanes and so on, as far as there are any. In each round a lane keeps one term of every two
/// and trades away the other, so that 16 terms over 32 lanes take 16 shuffles instead of 80.
template <int Lanes, int Step = 1, class Real, int N>
BACKLIT_DEVICE auto sum_in_groups(const Vec<Real, N>& terms) {
  if constexpr (Step == Lanes) {
    return terms;
  } else {
    const bool upper = (lane() & Step) != 0;
    Vec<Real, (N + 1) / 2> kept;
    BACKLIT_UNROLL
    for (int i = 0; i < N; i += 2) {
      const Real low = terms[i];
      const Real high = terms[i + 1 < N ? i + 1 : i];
      const Real traded = upper ? low : high;
      kept[i / 2] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, traded, Step);
    }
    return sum_in_groups<Lanes, 2 * Step>(kept);
  }
}

/// Lane l < N gets the warp's total of `terms[l]`. If N is a power of two, the others get that of
/// `terms[l % N]`.
template <class Real, int N>
BACKLIT_DEVICE Real sum_each(const Vec<Real, N>& terms) {
  static_assert(N <= kSize);
  return sum_in_groups<kSize>(terms)[0];
}

/// Shared memory through which a warp sums 16 terms, in half the instructions that shuffles take.
template <class Real, int N>
struct Columns {
  static_assert(2 * N == kSize);

  /// As `warp::sum_each`. Each half of the warp adds up half of the lanes' terms.
  BACKLIT_DEVICE Real sum_each(const Vec<Real, N>& terms) {
    sync();
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) numbers[i][lane()] = terms[i];
    sync();
    const Real* own = numbers[lane() % N] + lane() / N * N;
    const Vec4<Real> sums =
        (load_row<4>(own, 0) + load_row<4>(own, 1)) + (load_row<4>(own, 2) + load_row<4>(own, 3));
    const Real half = (sums.x + sums.y) + (sums.z + sums.w);
    return half + __shfl_xor_sync(kAllLanes, half, N);
  }

  alignas(16) Real numbers[N][kSize + 4];  // The padding spreads the reads over the banks.
};

/// Transposes the matrix of 32 x 32 bits of which each lane holds a row.
BACKLIT_DEVICE uint32_t transposed_bits(uint32_t row) {
  uint32_t low = 0x0000ffffU;
  BACKLIT_UNROLL
  for (int step = kSize / 2; step > 0; step /= 2, low ^= low << step) {
    const uint32_t other = read(row, lane() ^ step);
    const bool upper = (lane() & step) != 0;
    const uint32_t kept = upper ? ~low : low;
    row = (row & kept) | ((upper ? other >> step : other << step) & ~kept);
  }
  return row;
}

template <class T>
BACKLIT_DEVICE T minimum(const T& value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_integral_v<T> && sizeof(T) == 4) return __reduce_min_sync(kAllLanes, value);
#endif
  return reduce(value, [](const T& a, const T& b) { return backlit::min(a, b); });
}

template <class T>
BACKLIT_DEVICE T maximum(const T& value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_integral_v<T> && sizeof(T) == 4) return __reduce_max_sync(kAllLanes, value);
#endif
  return reduce(value, [](const T& a, const T& b) { return backlit::max(a, b); });
}

BACKLIT_DEVICE uint32_t bitwise_or(uint32_t bits) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, bits);
#endif
  return reduce(bits, [](uint32_t a, uint32_t b) { return a | b; });
}

/// The sum of the values of this lane and those below it.
template <class T>
BACKLIT_DEVICE T prefix_sum(T value) {
  BACKLIT_UNROLL
  for (int step = 1; step < kSize; step *= 2) {
    const T below = __shfl_up_sync(kAllLanes, value, step);
    if (lane() >= step) value += below;
  }
  return value;
}

/// The lanes that have terms for the same destination. Summing these in registers first leaves one
/// atomic per destination instead of one per lane. The order of the sum is fixed by the keys.
class Peers {
 public:
  /// Lanes that are not `active` join nobody.
  template <class Key>
  BACKLIT_DEVICE Peers(Key key, bool active) {
    const uint32_t same = match(key) & ballot(active);
    rank_ = count_bits(same & lanes_below());
    above_ = active ? same & ~lanes_below() & ~(1U << lane()) : 0;
    leads_ = active && rank_ == 0;
  }

  /// True in one lane of each group.
  [[nodiscard]] BACKLIT_DEVICE bool leads() const { return leads_; }

  /// The group's sum, in the lane that leads it. Each round adds the odd ranks to the even ones.
  template <class T>
  [[nodiscard]] BACKLIT_DEVICE T sum(T value) const {
    uint32_t above = above_;
    for (int rank = rank_; any(above != 0); rank /= 2) {
      const T next = read(value, above != 0 ? lowest_bit(above) : 0);
      if (above != 0) value += next;
      above &= ballot(rank % 2 == 0);
    }
    return value;
  }

 private:
  uint32_t above_;
  int rank_;
  bool leads_;
};

}  // namespace backlit::warp
