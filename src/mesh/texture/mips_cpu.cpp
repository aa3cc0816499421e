// Mip levels on the CPU: one level at a time, its lines shared among threads.
#include "core/parallel.h"
#include "mesh/texture/mips.h"

namespace backlit::mesh {
namespace {

/// Calls `body(line)(i, fine)` for each number of a level: `i` is its place in its line, and `fine`
/// that of the first number under it in a line of the level below.
template <class Body>
void for_each_number(Cpu& cpu, const MipLevels& levels, int level, int channels, const Body& body) {
  const int64_t length = int64_t{levels.width(level)} * channels;
  parallel_for(cpu, levels.planes * levels.height(level), divide_up(int64_t{16384}, length),
               [&](int64_t begin, int64_t end) {
                 for (int64_t line = begin; line < end; ++line) {
                   const auto visit = body(line);
                   for (int64_t texel = 0; texel < length; texel += channels) {
                     for (int c = 0; c < channels; ++c) visit(texel + c, 2 * texel + c);
                   }
                 }
               });
}

}  // namespace

template <class Reader>
void halve_levels(Cpu& cpu, const MipChain<Reader>& chain, int from, int to) {
  const int channels = chain.channels;
  for (int level = from; level < to; ++level) {
    for_each_number(cpu, chain.levels, level + 1, channels, [&](int64_t line) {
      const Reader below = chain.reader(level);
      const int64_t upper = chain.line_start(level, 2 * line);
      const int64_t lower = chain.line_start(level, 2 * line + 1);
      const int64_t start = chain.line_start(level + 1, line);
      return [=, &chain](int64_t i, int64_t fine) {
        chain.store(start + i, mean_of_four(below[upper + fine], below[upper + fine + channels],
                                            below[lower + fine], below[lower + fine + channels]));
      };
    });
  }
}

template <class Real>
void halve_levels_backward(Cpu& cpu, const MipChainGradient<Real>& chain, int from, int to) {
  const int channels = chain.channels;
  for (int level = to - 1; level >= from; --level) {
    for_each_number(cpu, chain.levels, level + 1, channels, [&](int64_t line) {
      Real* upper = chain.line(level, 2 * line);
      Real* lower = chain.line(level, 2 * line + 1);
      const Real* above = chain.line(level + 1, line);
      return [=](int64_t i, int64_t fine) {
        const Real share = above[i] / 4;
        upper[fine] += share;
        upper[fine + channels] += share;
        lower[fine] += share;
        lower[fine + channels] += share;
      };
    });
  }
}

template <class Pass>
void run_level_pass(Cpu& cpu, int64_t count, const Pass& pass) {
  for_each(cpu, count, pass);
}

template void halve_levels(Cpu&, const MipChain<FullReader<float>>&, int, int);
template void halve_levels(Cpu&, const MipChain<FullReader<double>>&, int, int);
template void halve_levels(Cpu&, const MipChain<HalfReader>&, int, int);
template void halve_levels_backward(Cpu&, const MipChainGradient<float>&, int, int);
template void halve_levels_backward(Cpu&, const MipChainGradient<double>&, int, int);
template void run_level_pass(Cpu&, int64_t, const ShrinkLevel<FullReader<float>>&);
template void run_level_pass(Cpu&, int64_t, const ShrinkLevel<FullReader<double>>&);
template void run_level_pass(Cpu&, int64_t, const ShrinkLevel<HalfReader>&);
template void run_level_pass(Cpu&, int64_t, const ShrinkLevelBackward<float>&);
template void run_level_pass(Cpu&, int64_t, const ShrinkLevelBackward<double>&);

}  // namespace backlit::mesh
