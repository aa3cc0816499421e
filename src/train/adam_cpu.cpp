// Adam on the CPU: a task takes whole rows of one tensor.
#include "core/parallel.h"
#include "train/adam.h"

namespace backlit::train {
namespace {

template <class Real, class RateScale>
void update_run(const AdamTensor<Real> t, int64_t first, int64_t count, const RateScale& scale) {
  Real* __restrict values = t.values + first;
  Real* __restrict means = t.means + first;
  Real* __restrict squares = t.squares + first;
  for (int64_t i = 0; i < count; ++i) {
    t.update(t.grads[first + i], scale(i), values[i], means[i], squares[i]);
  }
}

template <class Real>
void update_rows(const AdamTensor<Real>& t, int64_t begin, int64_t end) {
  if (t.rate_scales == nullptr) {
    return update_run(t, begin * t.columns, (end - begin) * t.columns,
                      [](int64_t) { return Real(1); });
  }
  // Each run of columns that are not frozen.
  for (int64_t first = 0, last = 0; first < t.columns; first = ++last) {
    while (last < t.columns && t.rate_scales[last] != 0) ++last;
    for (int64_t row = begin; row < end && last > first; ++row) {
      update_run(t, row * t.columns + first, last - first,
                 [scales = t.rate_scales + first](int64_t i) { return scales[i]; });
    }
  }
}

}  // namespace

template <class Real>
void run_adam(Cpu& cpu, const AdamStep<Real>& step) {
  for (const AdamTensor<Real>& tensor : step.tensors) {
    if (tensor.count == 0) continue;
    parallel_for(
        cpu, tensor.count / tensor.columns, divide_up<int64_t>(16384, tensor.columns),
        [&](int64_t begin, int64_t end) { vectorized([&] { update_rows(tensor, begin, end); }); });
  }
}

template void run_adam(Cpu&, const AdamStep<float>&);
template void run_adam(Cpu&, const AdamStep<double>&);

}  // namespace backlit::train
