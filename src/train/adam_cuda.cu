// Adam on CUDA, in one launch. A block takes part of one tensor, and a thread four numbers of it in
// single loads: the kernel is bound by memory.
#include "core/cuda/launch.cuh"
#include "train/adam.h"

namespace backlit::train {
namespace {

constexpr int kThreads = 256;
constexpr int kWidth = 4;

template <class Real>
__global__ __launch_bounds__(kThreads) void adam_kernel(
    const AdamStep<Real> step, const Vec<uint32_t, kMaxAdamTensors> first_blocks) {
  AdamTensor<Real> t = step.tensors[0];
  uint32_t block = blockIdx.x;
  BACKLIT_UNROLL
  for (int i = 1; i < kMaxAdamTensors; ++i) {
    if (blockIdx.x < first_blocks[i]) break;
    t = step.tensors[i];
    block = blockIdx.x - first_blocks[i];
  }
  const int64_t quad = int64_t{block} * kThreads + threadIdx.x;
  const int64_t first = quad * kWidth;

  Vec4<Real> scales{1, 1, 1, 1};
  if (t.rate_scales != nullptr) {
    int64_t column = first % t.columns;
    BACKLIT_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      scales[i] = t.rate_scales[column];
      if (++column == t.columns) column = 0;
    }
    if (is_zero(scales)) return;
  }

  if (first + kWidth <= t.count) {
    const Vec4<Real> grads = load_row<kWidth>(t.grads, quad);
    Vec4<Real> values = load_row<kWidth>(t.values, quad);
    Vec4<Real> means = load_row<kWidth>(t.means, quad);
    Vec4<Real> squares = load_row<kWidth>(t.squares, quad);
    BACKLIT_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      if (scales[i] != 0) t.update(grads[i], scales[i], values[i], means[i], squares[i]);
    }
    store_row(t.values, quad, values);
    store_row(t.means, quad, means);
    store_row(t.squares, quad, squares);
  } else {
    BACKLIT_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      const int64_t at = first + i;
      if (at >= t.count || scales[i] == 0) continue;
      t.update(t.grads[at], scales[i], t.values[at], t.means[at], t.squares[at]);
    }
  }
}

}  // namespace

template <class Real>
void run_adam(Cuda& cuda, const AdamStep<Real>& step) {
  Vec<uint32_t, kMaxAdamTensors> first_blocks{};
  int64_t blocks = 0;
  for (int i = 0; i < kMaxAdamTensors; ++i) {
    first_blocks[i] = static_cast<uint32_t>(blocks);
    blocks += divide_up(step.tensors[i].count, kThreads * kWidth);
  }
  launch(cuda, adam_kernel<Real>, {blocks, kThreads}, step, first_blocks);
}

template void run_adam(Cuda&, const AdamStep<float>&);
template void run_adam(Cuda&, const AdamStep<double>&);

}  // namespace backlit::train
