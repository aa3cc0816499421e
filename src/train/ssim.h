// Structural similarity as two passes of a separable window over four moments of the pictures x and
// y: x, y, x² + y² and xy. The adjoint is the same two passes, transposed.
#pragma once

#include "core/backend.h"
#include "core/vec.h"

namespace backlit::similarity {

inline constexpr int kWidestWindow = 11;

template <class Real>
struct Layout {
  int64_t count, height, width, channels;
  int side;
  Vec<Real, kWidestWindow> taps;

  [[nodiscard]] int64_t windows_across() const { return width - side + 1; }
  [[nodiscard]] int64_t windows_down() const { return height - side + 1; }
};

/// Filters the middle axis of an array [outer, `from`, `inner`] into one of length `to`. Where that
/// is longer, this is the adjoint of the pass that shortens it.
template <class Real, class Read, class Write>
struct Filter {
  Vec<Real, kWidestWindow> taps;
  int side;
  int64_t from, to, inner;
  Read read;
  Write write;

  BACKLIT_HD void operator()(int64_t i) const {
    const int64_t line = i / inner;
    const int64_t outer = line / to;
    const int64_t first = line - outer * to + min<int64_t>(from - to, 0);
    const int64_t start = (outer * from + first - line) * inner + i;
    Vec4<Real> sum{};
    BACKLIT_UNROLL
    for (int k = 0; k < kWidestWindow; ++k) {
      if (k < side && first + k >= 0 && first + k < from) sum += taps[k] * read(start + k * inner);
    }
    write(i, sum);
  }
};

/// What lies between the two passes.
template <class Real>
struct Halfway {
  Real* moments;

  BACKLIT_HD Vec4<Real> operator()(int64_t i) const { return load_row<4>(moments, i); }
  BACKLIT_HD void operator()(int64_t i, const Vec4<Real>& sum) const { store_row(moments, i, sum); }
};

/// This and `Backward` are each the two ends of the passes: what the first reads, and what becomes
/// of the second's sums.
template <class Real>
struct Forward {
  const Real* x;
  const Real* y;
  Real* similarity;
  Real* slopes;

  BACKLIT_HD Vec4<Real> operator()(int64_t i) const {
    return {x[i], y[i], x[i] * x[i] + y[i] * y[i], x[i] * y[i]};
  }

  BACKLIT_HD void operator()(int64_t i, const Vec4<Real>& moments) const {
    constexpr Real kLuminanceFloor = 0.01 * 0.01;
    constexpr Real kContrastFloor = 0.03 * 0.03;
    const auto [mean_x, mean_y, squares, product] = moments;
    const Real means = mean_x * mean_y;
    const Real square_means = mean_x * mean_x + mean_y * mean_y;
    const Real per_luminance = 1 / (square_means + kLuminanceFloor);
    const Real per_contrast = 1 / (squares - square_means + kContrastFloor);
    const Real luminance = (2 * means + kLuminanceFloor) * per_luminance;
    const Real structure = (2 * (product - means) + kContrastFloor) * per_contrast;
    const Real value = luminance * structure;
    similarity[i] = value;
    if (slopes == nullptr) return;

    const Real by_other = 2 * (structure * per_luminance - luminance * per_contrast);
    const Real by_own = 2 * value * (per_contrast - per_luminance);
    store_row(slopes, i,
              Vec4<Real>{by_own * mean_x + by_other * mean_y, by_own * mean_y + by_other * mean_x,
                         -value * per_contrast, 2 * luminance * per_contrast});
  }
};

template <class Real>
struct Backward {
  const Real* x;
  const Real* y;
  const Real* slopes;
  const Real* grad_similarity;
  Real* grad_x;
  Real* grad_y;

  BACKLIT_HD Vec4<Real> operator()(int64_t i) const {
    return grad_similarity[i] * load_row<4>(slopes, i);
  }

  BACKLIT_HD void operator()(int64_t i, const Vec4<Real>& grad) const {
    if (grad_x != nullptr) grad_x[i] = grad.x + 2 * x[i] * grad.z + y[i] * grad.w;
    if (grad_y != nullptr) grad_y[i] = grad.y + 2 * y[i] * grad.z + x[i] * grad.w;
  }
};

/// `Ends` is a `Forward` or a `Backward`.
template <class Backend, class Real, class Ends>
void filter(Backend& backend, const Layout<Real>& p, const Ends& ends) {
  const int64_t row = p.windows_across() * p.channels;
  const Halfway<Real> halfway{backend.template scratch<Real>(4 * p.count * p.height * row)};
  using First = Filter<Real, Ends, Halfway<Real>>;
  using Second = Filter<Real, Halfway<Real>, Ends>;
  if constexpr (std::is_same_v<Ends, Forward<Real>>) {
    for_each(backend, p.count * p.height * row,
             First{p.taps, p.side, p.width, p.windows_across(), p.channels, ends, halfway});
    for_each(backend, p.count * p.windows_down() * row,
             Second{p.taps, p.side, p.height, p.windows_down(), row, halfway, ends});
  } else {
    for_each(backend, p.count * p.height * row,
             First{p.taps, p.side, p.windows_down(), p.height, row, ends, halfway});
    for_each(backend, p.count * p.height * p.width * p.channels,
             Second{p.taps, p.side, p.windows_across(), p.width, p.channels, halfway, ends});
  }
}

/// `filter`, as the CUDA compiler has built it.
template <class Real, class Ends>
void schedule(Cuda& cuda, const Layout<Real>& layout, const Ends& ends);

}  // namespace backlit::similarity
