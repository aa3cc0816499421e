// The filter on the CPU. A task slides down one tile, and keeps the latest rows in a ring that fits
// in the first cache.
#pragma once

#include "core/parallel.h"
#include "tiles/tiling.h"
#include "train/filter.h"

namespace backlit::train {

inline constexpr int kCpuTile = 96;

template <class Real, class Pass>
void filter_tile(const Filter<Real>& filter, const Pass& pass, Plane plane, int64_t top,
                 int64_t left) {
  using Terms = typename Pass::Terms;
  constexpr int kTerms = sizeof(Terms) / sizeof(Real);
  const auto rows = static_cast<int>(min<int64_t>(filter.output.height - top, kCpuTile));
  const auto columns = static_cast<int>(min<int64_t>(filter.output.width - left, kCpuTile));

  Real line[kTerms][kCpuTile + kTaps - 1]{};
  Real ring[kTaps][kTerms][kCpuTile];
  Real sums[kTerms][kCpuTile];
  const auto convolve = [&](Real* out, const auto& tap_row) {
    BACKLIT_DO_NOT_UNROLL
    for (int x = 0; x < kCpuTile; ++x) {
      Real sum = 0;
      BACKLIT_UNROLL
      for (int k = 0; k < kTaps; ++k) sum += filter.taps[k] * tap_row(k)[x];
      out[x] = sum;
    }
  };

  Real total = 0;
  for (int row = 0; row < rows + kTaps - 1; ++row) {
    for (int i = 0; i < columns + kTaps - 1; ++i) {
      const int64_t y = top + row - filter.lead;
      const int64_t x = left + i - filter.lead;
      const Terms terms = filter.input.holds(y, x) ? pass.read(plane, y, x) : Terms{};
      BACKLIT_UNROLL
      for (int t = 0; t < kTerms; ++t) line[t][i] = terms[t];
    }
    for (int t = 0; t < kTerms; ++t) {
      convolve(ring[row % kTaps][t], [&](int k) { return line[t] + k; });
    }

    const int done = row - (kTaps - 1);
    if (done < 0) continue;
    for (int t = 0; t < kTerms; ++t) {
      convolve(sums[t], [&](int k) { return ring[(done + k) % kTaps][t]; });
    }
    Real row_total = 0;
    for (int i = 0; i < columns; ++i) {
      Terms terms;
      BACKLIT_UNROLL
      for (int t = 0; t < kTerms; ++t) terms[t] = sums[t][i];
      row_total += pass.write(plane, top + done, left + i, terms);
    }
    total += row_total;
  }
  pass.accumulate(plane, total);
}

template <class Real, class Pass>
void run_filter(Cpu& cpu, const Filter<Real>& filter, const Pass& pass) {
  const tiles::Tiling<kCpuTile> tiling(filter.pictures, filter.output.height, filter.output.width);
  parallel_for(cpu, tiling.count, 1, [&](int64_t tile, int64_t /*end*/) {
    vectorized([&] {
      // Copies, which the compiler can see that no store changes.
      const Filter<Real> own_filter = filter;
      const Pass own_pass = pass;
      const tiles::TilePlace place = tiling.place(tile);
      for (int64_t channel = 0; channel < filter.channels; ++channel) {
        filter_tile(own_filter, own_pass, {place.view, channel}, place.top, place.left);
      }
    });
  });
}

}  // namespace backlit::train
