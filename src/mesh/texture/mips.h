// Building mip levels, and folding their gradients back into level 0.
//
// A texel is the mean of the level below, weighted by the area that it covers of each texel there:
// 2 x 2 of them in the usual case, and up to 3 x 3 where a side is odd.
#pragma once

#include "core/backend.h"
#include "core/storage.h"
#include "mesh/texture/levels.h"

namespace backlit::mesh {

/// The share that texel `fine`, of `fine_count` in a row, has in texel `coarse` of the next level.
template <class Real>
BACKLIT_HD Real coverage(int fine, int fine_count, int coarse, int coarse_count) {
  const int64_t from = max(int64_t{fine} * coarse_count, int64_t{coarse} * fine_count);
  const int64_t to = min((fine + int64_t{1}) * coarse_count, (coarse + int64_t{1}) * fine_count);
  return static_cast<Real>(max<int64_t>(to - from, 0)) / static_cast<Real>(fine_count);
}

template <class Real>
BACKLIT_HD Real mean_of_four(Real a, Real b, Real c, Real d) {
  return Real(0.25) * ((a + b) + (c + d));
}

/// The arrays of a texture, as single numbers. A line is one row of one plane of a level.
template <class Reader>
struct MipChain {
  using Real = typename Reader::Real;
  using Stored = std::remove_const_t<std::remove_pointer_t<decltype(Reader::data)>>;

  MipLevels levels;
  int channels;
  Reader base;
  Stored* mips;

  [[nodiscard]] BACKLIT_HD int64_t line_start(int level, int64_t line) const {
    return (levels.first_rows[level] + line * levels.width(level)) * channels;
  }

  [[nodiscard]] BACKLIT_HD Reader reader(int level) const {
    Reader result = base;
    if (level > 0) result.data = mips;
    return result;
  }

  BACKLIT_HD void store(int64_t index, Real value) const {
    if constexpr (std::is_same_v<Reader, HalfReader>) {
      mips[index] = base.bfloat ? to_bfloat16(value) : to_float16(value);
    } else {
      mips[index] = value;
    }
  }
};

/// Makes one number of the level above `level`, whatever the sizes.
template <class Reader>
struct ShrinkLevel {
  MipChain<Reader> chain;
  int level;

  BACKLIT_HD void operator()(int64_t index) const {
    using Real = typename Reader::Real;
    const MipLevels& levels = chain.levels;
    const auto channel = static_cast<int>(index % chain.channels);
    const auto x = static_cast<int>(index / chain.channels % levels.width(level + 1));
    const int64_t line = index / chain.channels / levels.width(level + 1);
    const auto y = static_cast<int>(line % levels.height(level + 1));
    const int64_t first_line = line / levels.height(level + 1) * levels.height(level);

    Real mean = 0;
    for (int i = 2 * y; i < min(2 * y + 3, levels.height(level)); ++i) {
      for (int j = 2 * x; j < min(2 * x + 3, levels.width(level)); ++j) {
        const Real share = coverage<Real>(i, levels.height(level), y, levels.height(level + 1)) *
                           coverage<Real>(j, levels.width(level), x, levels.width(level + 1));
        const int64_t at = chain.line_start(level, first_line + i) + int64_t{j} * chain.channels;
        if (share > 0) mean += share * chain.reader(level)[at + channel];
      }
    }
    chain.store(chain.line_start(level + 1, 0) + index, mean);
  }
};

/// The gradients of all levels, as single numbers.
template <class Real>
struct MipChainGradient {
  MipLevels levels;
  int channels;
  Real* base;
  Real* mips;

  [[nodiscard]] BACKLIT_HD Real* line(int level, int64_t line) const {
    return (level == 0 ? base : mips) +
           (levels.first_rows[level] + line * levels.width(level)) * channels;
  }
};

/// The adjoint of `ShrinkLevel`: adds to one number of `level` from the level above.
template <class Real>
struct ShrinkLevelBackward {
  MipChainGradient<Real> chain;
  int level;

  BACKLIT_HD void operator()(int64_t index) const {
    const MipLevels& levels = chain.levels;
    const auto channel = static_cast<int>(index % chain.channels);
    const auto j = static_cast<int>(index / chain.channels % levels.width(level));
    const int64_t line = index / chain.channels / levels.width(level);
    const auto i = static_cast<int>(line % levels.height(level));
    const int64_t first_line = line / levels.height(level) * levels.height(level + 1);

    Real sum = 0;
    for (int y = max(i - 1, 0) / 2; y <= min(i / 2, levels.height(level + 1) - 1); ++y) {
      for (int x = max(j - 1, 0) / 2; x <= min(j / 2, levels.width(level + 1) - 1); ++x) {
        const Real share = coverage<Real>(i, levels.height(level), y, levels.height(level + 1)) *
                           coverage<Real>(j, levels.width(level), x, levels.width(level + 1));
        const Real* above = chain.line(level + 1, first_line + y) + int64_t{x} * chain.channels;
        if (share > 0) sum += share * above[channel];
      }
    }
    chain.line(level, 0)[index] += sum;
  }
};

// Runs of levels that all halve evenly have schedules of their own.

/// Builds the levels above `from`, up to `to`.
template <class Reader>
void halve_levels(Cpu& cpu, const MipChain<Reader>& chain, int from, int to);
template <class Reader>
void halve_levels(Cuda& cuda, const MipChain<Reader>& chain, int from, int to);

/// Adds the gradients of those levels to that of level `from`, and may overwrite them.
template <class Real>
void halve_levels_backward(Cpu& cpu, const MipChainGradient<Real>& chain, int from, int to);
template <class Real>
void halve_levels_backward(Cuda& cuda, const MipChainGradient<Real>& chain, int from, int to);

template <class Pass>
void run_level_pass(Cpu& cpu, int64_t count, const Pass& pass);
template <class Pass>
void run_level_pass(Cuda& cuda, int64_t count, const Pass& pass);

template <class Backend, class Reader>
void build_levels(Backend& backend, const MipChain<Reader>& chain) {
  const MipLevels& levels = chain.levels;
  for (int from = 0, to = 0; from < levels.last; from = to) {
    while (to < levels.last && levels.halves_evenly(to)) ++to;
    if (to > from) halve_levels(backend, chain, from, to);
    else
      run_level_pass(backend, levels.count(++to) * chain.channels,
                     ShrinkLevel<Reader>{chain, from});
  }
}

template <class Backend, class Real>
void build_levels_backward(Backend& backend, const MipChainGradient<Real>& chain) {
  const MipLevels& levels = chain.levels;
  for (int to = levels.last, from = to; to > 0; to = from) {
    while (from > 0 && levels.halves_evenly(from - 1)) --from;
    if (from < to) {
      halve_levels_backward(backend, chain, from, to);
    } else {
      --from;
      run_level_pass(backend, levels.count(from) * chain.channels,
                     ShrinkLevelBackward<Real>{chain, from});
    }
  }
}

}  // namespace backlit::mesh
