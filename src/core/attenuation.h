// The Beer-Lambert law, for a stretch of constant density.
#pragma once

#include "core/scalar.h"

namespace backlit {

constexpr double inverse_factorial(int n) { return n < 2 ? 1 : inverse_factorial(n - 1) / n; }

/// 1 / First! + x / (First + Step)! + x² / (First + 2 Step)! + ..., to `Terms` terms.
template <int First, int Step, int Terms, class Real>
BACKLIT_HD Real factorial_series(Real x) {
  constexpr auto kTerm = static_cast<Real>(inverse_factorial(First));
  if constexpr (Terms == 1) return kTerm;
  else return kTerm + x * factorial_series<First + Step, Step, Terms - 1>(x);
}

/// What an optical depth x does to light. None of these cancels as x nears 0 or overflows as it
/// grows.
template <class Real>
struct Attenuation {
  Real passed;        ///< e⁻ˣ
  Real absorbed;      ///< 1 - e⁻ˣ
  Real e1;            ///< (1 - e⁻ˣ) / x, the mean of the transmittance,
  Real e2;            ///< (1 - e1) / x, that of its integral.
  Real mean_opacity;  ///< 1 - e1
  Real spread;        ///< 2 e⁻ˣ (sinh x - x) / x, the distortion within the segment.

  BACKLIT_HD explicit Attenuation(Real x) {
    constexpr int kTerms = sizeof(Real) == 4 ? 6 : 14;
    if (abs(x) < Real(0.5)) [[likely]] {
      e2 = factorial_series<2, 1, kTerms>(-x);
      mean_opacity = x * e2;
      e1 = 1 - mean_opacity;
      absorbed = x * e1;
      passed = 1 - absorbed;
      spread = 2 * passed * (x * x) * factorial_series<3, 2, kTerms / 2>(x * x);
    } else {
      const Real inverse = reciprocal(x);
      passed = quick_exp(-x);
      absorbed = 1 - passed;
      e1 = absorbed * inverse;
      mean_opacity = 1 - e1;
      e2 = mean_opacity * inverse;
      spread = e1 * (1 + passed) - 2 * passed;
    }
  }

  // e1 and e2 of 2x.
  [[nodiscard]] BACKLIT_HD Real doubled_e1() const { return Real(0.5) * e1 * (1 + passed); }
  [[nodiscard]] BACKLIT_HD Real doubled_e2() const { return Real(0.5) * e2 + Real(0.25) * e1 * e1; }
};

}  // namespace backlit
