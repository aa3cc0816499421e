// Where adjoints hand in their terms. They do not know how these are summed; `Summation` decides.
//
// Deterministic sums take two passes over the same terms. The first finds the greatest magnitude at
// each destination; the second adds the terms as integers scaled to that magnitude, and integer
// sums do not depend on order. A term keeps 31 bits below its destination's greatest (62 in double
// precision), a destination has room for 2^32 terms, and one that meets a term that is not finite
// becomes NaN.
#pragma once

#include "core/atomic.h"
#include "core/thread_pool.h"

namespace backlit {

enum class SumMode : uint8_t {
  Atomic,     ///< Floating-point atomics.
  Exclusive,  ///< Plain additions, by a CPU thread that has the array to itself.
  Measure,    ///< The first deterministic pass.
  Fixed,      ///< The second.
};

template <class Real>
struct FixedPoint {
  static constexpr int kLimbs = sizeof(Real) / 4;
  static constexpr int kLimbBits = 31;
  static constexpr int kExponentShift = kLimbs == 1 ? 23 : 20;
  static constexpr int kExponentBias = kLimbs == 1 ? 127 : 1023;

  /// The leading 32 bits of |x|, which order magnitudes and put infinity and NaN last.
  static BACKLIT_HD uint32_t magnitude(Real x) {
    if constexpr (kLimbs == 1) return bit_cast<uint32_t>(x) & 0x7fffffffU;
    else return static_cast<uint32_t>(bit_cast<uint64_t>(x) >> 32) & 0x7fffffffU;
  }

  static BACKLIT_HD bool is_finite(uint32_t magnitude) {
    return (magnitude >> kExponentShift) <= 2 * kExponentBias;
  }

  /// The power of two that brings terms of this magnitude to just under 2^kLimbBits.
  static BACKLIT_HD int shift(uint32_t magnitude) {
    return kLimbBits - 1 - (static_cast<int>(magnitude >> kExponentShift) - kExponentBias);
  }

  static BACKLIT_HD void add(int64_t* limbs, uint32_t magnitude, Real term) {
    if (!is_finite(magnitude)) return;
    Real rest = std::ldexp(term, shift(magnitude));
    BACKLIT_UNROLL
    for (int limb = 0; limb < kLimbs; ++limb) {
      const Real whole = rint(rest);
      atomic_add(limbs + limb, static_cast<int64_t>(whole));
      rest = (rest - whole) * Real(0x1p31);
    }
  }

  static BACKLIT_HD Real total(const int64_t* limbs, uint32_t magnitude) {
    if (!is_finite(magnitude)) return std::numeric_limits<Real>::quiet_NaN();
    auto sum = static_cast<Real>(limbs[0]);
    if constexpr (kLimbs == 2) sum += static_cast<Real>(limbs[1]) * 0x1p-31;
    return std::ldexp(sum, -shift(magnitude));
  }
};

template <class Real>
struct Accumulator {
  Real* sums = nullptr;
  SumMode mode = SumMode::Atomic;
  uint32_t* magnitudes = nullptr;
  int64_t* limbs = nullptr;
  Real* const* private_sums = nullptr;  ///< One array per CPU thread, where that pays.
  int copy_mask = 0;  ///< With `Summation::into_copies`: the number of copies, less one.
  int copy_stride = 0;

  /// Whether anybody asked for this sum. If not, nothing may be added.
  BACKLIT_HD explicit operator bool() const { return sums != nullptr; }

  /// The quickest accumulator for the calling CPU thread. If one user of a sum calls this, all
  /// must.
  [[nodiscard]] Accumulator for_this_thread() const {
    if (private_sums == nullptr) return *this;
    return {private_sums[current_worker()], SumMode::Exclusive};
  }

  /// The copy of the sum that a CUDA block should add to.
  [[nodiscard]] BACKLIT_HD Accumulator for_block(int block) const {
    const int offset = (block & copy_mask) * copy_stride;
    if (mode == SumMode::Atomic || mode == SumMode::Exclusive) return {sums + offset, mode};
    return {sums, mode, magnitudes + offset, limbs + offset * FixedPoint<Real>::kLimbs};
  }

  /// In the first deterministic pass only the terms count, so an adjoint may skip its other work.
  [[nodiscard]] BACKLIT_HD bool measuring() const { return mode == SumMode::Measure; }

  BACKLIT_HD void add(int64_t index, Real term) const { add_row(index, Vec<Real, 1>{term}); }

  /// Adds to a row of an array whose rows have N elements.
  template <int N>
  BACKLIT_HD void add_row(int64_t row, const Vec<Real, N>& terms) const {
#if !defined(__CUDA_ARCH__)
    if (mode == SumMode::Exclusive) return store_row(sums, row, load_row<N>(sums, row) + terms);
#endif
    if (mode == SumMode::Atomic) return atomic_add_row(sums, row, terms);
    add_in_fixed_point(mode, magnitudes + row * N, limbs + row * N * Fixed::kLimbs, terms);
  }

 private:
  using Fixed = FixedPoint<Real>;

  // Out of line, to keep its registers and code out of the usual path.
  template <int N>
  static BACKLIT_HD_COLD void add_in_fixed_point(SumMode mode, uint32_t* magnitudes, int64_t* limbs,
                                                 Vec<Real, N> terms) {
    if (mode == SumMode::Measure) {
      BACKLIT_UNROLL
      for (int i = 0; i < N; ++i) {
        if (terms[i] != 0) atomic_max(magnitudes + i, Fixed::magnitude(terms[i]));
      }
      return;
    }
    const Vec<uint32_t, N> greatest = load_row<N>(magnitudes, 0);
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) {
      if (terms[i] != 0) Fixed::add(limbs + i * Fixed::kLimbs, greatest[i], terms[i]);
    }
  }
};

}  // namespace backlit
