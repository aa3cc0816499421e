// Forward mode from the adjoints. A row of the Jacobian is the adjoint of one output, so that
// output's tangent is the dot product of the row with the inputs' tangents. No derivative is then
// written twice, and the two modes are each other's transposes down to every limit and special
// case.
#pragma once

#include "backlit/array.h"
#include "core/vec.h"

namespace backlit {

/// Stands in for an `Accumulator`: it multiplies the terms by an input's tangents, and sums those.
template <class Real>
struct TangentSum {
  const Real* tangents;
  Real& total;

  template <int N>
  BACKLIT_HD void add_row(int64_t row, const Vec<Real, N>& terms) const {
    total += dot(terms, load_row<N>(tangents, row));
  }
};

/// The vector that is 1 on one axis.
template <class Real, int N>
BACKLIT_HD Vec<Real, N> one_hot(int axis) {
  Vec<Real, N> unit;
  BACKLIT_UNROLL
  for (int i = 0; i < N; ++i) unit[i] = i == axis ? 1 : 0;
  return unit;
}

/// An output's tangent is written to the member from which the adjoint reads its gradient.
template <class Real>
Real* output_tangent(const Array& gradient) {
  return const_cast<Real*>(gradient.as<Real>());
}

}  // namespace backlit
