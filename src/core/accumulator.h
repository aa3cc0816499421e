// Where adjoints hand in their terms. They do not know how these are summed; `Summation` decides.
//
// Deterministic sums take two passes over the same terms. The first finds the greatest magnitude at
// each destination; the second adds the terms as integers scaled to that magnitude, and integer
// sums do not depend on order. A term keeps 31 bits below its destination's greatest (62 in double
// precision), a destination has room for 2^32 terms, and one that meets a term that is not finite
// becomes NaN.
#pragma once

#include "core/atomic_rows.h"
#include "core/lazy_zeros.h"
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
  using Bits = BitsOf<Real>;

  static constexpr int kLimbs = sizeof(Real) / 4;
  static constexpr int kLimbBits = 31;
  static constexpr int kExponentShift = std::numeric_limits<Real>::digits - 1;
  static constexpr int kExponentBias = std::numeric_limits<Real>::max_exponent - 1;

  /// The power of two at or below |x|, and no denormal. Infinity if x is not finite.
  static BACKLIT_HD Real magnitude(Real x) {
    const auto exponent_mask = bit_cast<Bits>(std::numeric_limits<Real>::infinity());
    const auto power = bit_cast<Real>(bit_cast<Bits>(x) & exponent_mask);
    return x == 0 ? 0 : max(power, std::numeric_limits<Real>::min());
  }

  /// The exponent that brings terms of this magnitude to just under 2^kLimbBits.
  static BACKLIT_HD int shift(Real magnitude) {
    return kLimbBits - 1 -
           (static_cast<int>(bit_cast<Bits>(magnitude) >> kExponentShift) - kExponentBias);
  }

  static BACKLIT_HD void add(int64_t* limbs, Real magnitude, Real term) {
    if (magnitude == kInfinity<Real>) return;
    Real rest = std::ldexp(term, shift(magnitude));
    BACKLIT_UNROLL
    for (int limb = 0; limb < kLimbs; ++limb) {
      const Real whole = rint(rest);
      atomic_add(limbs + limb, static_cast<int64_t>(whole));
      rest = (rest - whole) * Real(0x1p31);
    }
  }

  static BACKLIT_HD Real total(const int64_t* limbs, Real magnitude) {
    if (magnitude == kInfinity<Real>) return std::numeric_limits<Real>::quiet_NaN();
    auto sum = static_cast<Real>(limbs[0]);
    if constexpr (kLimbs == 2) sum += static_cast<Real>(limbs[1]) * 0x1p-31;
    return std::ldexp(sum, -shift(magnitude));
  }
};

template <class Real>
struct Accumulator {
  Real* sums = nullptr;  ///< Until a deterministic sum is finished, its greatest magnitudes.
  SumMode mode = SumMode::Atomic;
  int64_t* limbs = nullptr;
  LazyZeros* zeros = nullptr;           ///< One per CPU thread, where private sums are large.
  Real* const* private_sums = nullptr;  ///< One array per CPU thread, where that pays.
  int copy_mask = 0;  ///< With `Summation::into_copies`: the number of copies, less one.
  int copy_stride = 0;

  /// Whether anybody asked for this sum. If not, nothing may be added.
  BACKLIT_HD explicit operator bool() const { return sums != nullptr; }

  /// The quickest accumulator for the calling CPU thread. If one user of a sum calls this, all
  /// must.
  [[nodiscard]] Accumulator for_this_thread() const {
    if (private_sums == nullptr) return *this;
    const int worker = current_worker();
    return {private_sums[worker], SumMode::Exclusive, nullptr,
            zeros != nullptr && worker > 0 ? zeros + worker : nullptr};
  }

  /// The copy of the sum that a CUDA block should add to.
  [[nodiscard]] BACKLIT_HD Accumulator for_block(int block) const {
    return from((block & copy_mask) * copy_stride);
  }

  /// The accumulator for the elements from `offset` on.
  [[nodiscard]] BACKLIT_HD Accumulator from(int64_t offset) const {
    if (sums == nullptr) return {};
    if (mode == SumMode::Atomic) return {sums + offset, mode};
    if (mode == SumMode::Exclusive) return {sums + offset, mode, nullptr, zeros};
    return {sums + offset, mode, limbs + offset * FixedPoint<Real>::kLimbs};
  }

  [[nodiscard]] BACKLIT_HD bool is_atomic() const { return mode == SumMode::Atomic; }

  /// In the first deterministic pass only the terms count, so an adjoint may skip its other work.
  [[nodiscard]] BACKLIT_HD bool measuring() const { return mode == SumMode::Measure; }

  BACKLIT_HD void add(int64_t index, Real term) const { add_row(index, Vec<Real, 1>{term}); }

  /// Adds to a row of an array whose rows have N elements.
  template <int N>
  BACKLIT_HD void add_row(int64_t row, const Vec<Real, N>& terms) const {
#if !defined(__CUDA_ARCH__)
    if (mode == SumMode::Exclusive) {
      if (zeros != nullptr) zeros->touch(sums + row * N, sums + row * N + (N - 1));
      return store_row(sums, row, load_row<N>(sums, row) + terms);
    }
#else
    __builtin_assume(__isGlobal(sums));  // Or else an atomic waits to hear which memory it was in.
#endif
    if (mode == SumMode::Atomic) return atomic_add_row(sums, row, terms);
    add_in_fixed_point(mode, sums, limbs, row, terms);
  }

  /// See `atomic_add_pair_of_rows`.
  BACKLIT_HD void add_pair_of_rows(int64_t row, const Vec3<Real>& first,
                                   const Vec3<Real>& second) const {
#if defined(__CUDA_ARCH__)
    __builtin_assume(__isGlobal(sums));
#endif
    atomic_add_pair_of_rows(sums, row, first, second);
  }

 private:
  using Fixed = FixedPoint<Real>;

  // Out of line, to keep its registers and code out of the usual path.
  template <int N>
  static BACKLIT_HD_COLD void add_in_fixed_point(SumMode mode, Real* magnitudes, int64_t* limbs,
                                                 int64_t row, Vec<Real, N> terms) {
    if (mode == SumMode::Measure) {
      BACKLIT_UNROLL
      for (int i = 0; i < N; ++i) terms[i] = Fixed::magnitude(terms[i]);
      return update_row(magnitudes, row, terms, AtomicGreatestPower{});
    }
    const Vec<Real, N> greatest = load_row<N>(magnitudes, row);
    BACKLIT_UNROLL
    for (int i = 0; i < N; ++i) {
      if (terms[i] != 0) Fixed::add(limbs + (row * N + i) * Fixed::kLimbs, greatest[i], terms[i]);
    }
  }
};

}  // namespace backlit
