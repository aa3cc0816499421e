// The filter on CUDA. A block reads a tile and its apron into shared memory, filters the rows into
// a second buffer there, and then the columns.
#pragma once

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
#include "tiles/tiling.h"
#include "train/filter.h"

namespace backlit::train {

/// Small, so that a picture of a few hundred pixels a side still fills the card.
inline constexpr int kCudaTile = 16;
inline constexpr int kFilterThreads = kCudaTile * kCudaTile;

template <class Real, class Pass>
__global__ __launch_bounds__(kFilterThreads) void filter_kernel(
    const Filter<Real> filter, const tiles::Tiling<kCudaTile> tiling, const Pass pass) {
  using Terms = typename Pass::Terms;
  using Stored = AlignedRow<Real, sizeof(Terms) / sizeof(Real)>;
  constexpr int kSide = kCudaTile + kTaps - 1;
  constexpr int kWarps = kFilterThreads / warp::kSize;
  __shared__ Stored pixels[kSide * kSide];
  __shared__ Stored rows[kSide * kCudaTile];
  __shared__ Real totals[kWarps];

  const auto convolve = [&](const Stored* first, int stride) {
    Terms sum{};
    BACKLIT_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      const Stored terms = first[k * stride];
      sum += filter.taps[k] * terms.value;
    }
    return sum;
  };

  const tiles::TilePlace place = tiling.place(blockIdx.x);
  const auto thread = static_cast<int>(threadIdx.x);
  for (Plane plane{place.view, 0}; plane.channel < filter.channels; ++plane.channel) {
    for (int i = thread; i < kSide * kSide; i += kFilterThreads) {
      const int64_t y = place.top + i / kSide - filter.lead;
      const int64_t x = place.left + i % kSide - filter.lead;
      pixels[i] = {filter.input.holds(y, x) ? pass.read(plane, y, x) : Terms{}};
    }
    __syncthreads();
    for (int i = thread; i < kSide * kCudaTile; i += kFilterThreads) {
      rows[i] = {convolve(pixels + i / kCudaTile * kSide + i % kCudaTile, 1)};
    }
    __syncthreads();

    const int64_t y = place.top + thread / kCudaTile;
    const int64_t x = place.left + thread % kCudaTile;
    const Terms sums = convolve(rows + thread, kCudaTile);
    const Real own = warp::sum(filter.output.holds(y, x) ? pass.write(plane, y, x, sums) : Real(0));
    if (warp::lane() == 0) totals[thread / warp::kSize] = own;
    __syncthreads();
    if (thread == 0) {
      Real total = 0;
      BACKLIT_UNROLL
      for (const Real part : totals) total += part;
      pass.accumulate(plane, total);
    }
  }
}

template <class Real, class Pass>
void run_filter(Cuda& cuda, const Filter<Real>& filter, const Pass& pass) {
  const tiles::Tiling<kCudaTile> tiling(filter.pictures, filter.output.height, filter.output.width);
  launch(cuda, filter_kernel<Real, Pass>, {tiling.count, kFilterThreads}, filter, tiling, pass);
}

}  // namespace backlit::train
