// The usual texture is flat, float32, and has at most four channels. It takes a run of pixels in
// stages: vector code finds every footprint, their texels are all requested from memory, and a
// tight loop filters them.
#include <cstring>

#include "mesh/pixels_cpu.h"
#include "mesh/texture/lookups_cpu.h"
#include "mesh/texture/texture.h"

namespace backlit::mesh {
namespace {

/// Requests a location's texels in arrays that are laid out like the texture.
template <class Sampler>
BACKLIT_HD void prefetch(const Sampler& sampler, const AddressedLocation<float>& location,
                         const Pixel& pixel, const void* base, const void* mips) {
  const auto request = [&](const Footprint<float>& footprint, int level) {
    constexpr std::uintptr_t kRow = sizeof(typename Sampler::Color);
    const auto array = reinterpret_cast<std::uintptr_t>(level == 0 ? base : mips);
    const std::uintptr_t first = array + kRow * sampler.first_row(pixel, level, 0);
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      // A texel may lie across two cache lines, so a pair is asked for by its outer ends.
      backlit::prefetch(first + kRow * footprint.texels[k] + k % 2 * (kRow - 1));
    }
  };
  request(location.fine, location.level);
  if (location.blend > 0) request(location.coarse, location.level + 1);
}

/// Requests an array's rows for the run that follows. The processor would not, since it loses track
/// of an array that is skipped wherever there is background.
template <int N>
BACKLIT_HD void prefetch_next(const float* array, Run run) {
  constexpr std::size_t kLine = 64;
  const auto next = reinterpret_cast<std::uintptr_t>(array + (run.first.index + run.count) * N);
  for (std::size_t offset = 0; offset < kBatchSize * N * sizeof(float); offset += kLine) {
    backlit::prefetch(next + offset);
  }
}

/// Whether an array, if there is one, has the same row for each pixel of the run.
template <int N>
BACKLIT_HD bool is_constant(const float* array, Run run) {
  if (array == nullptr) return true;
  const float* const first = array + run.first.index * N;
  return std::memcmp(first, first + N, (run.count - 1) * N * sizeof(float)) == 0;
}

template <bool kMips, class Sampler>
BACKLIT_HD void sample_run(const SampleTexture<Sampler>& body, Run run) {
  const auto& [sampler, queries, colors] = body;
  // A background asks the same of the texture at every pixel, and is looked up once.
  const bool constant = is_constant<2>(queries.uv, run) &&
                        is_constant<4>(queries.derivatives, run) &&
                        is_constant<1>(queries.level_bias, run);
  const int count = constant ? 1 : run.count;

  Lookups lookups;
  for (int i = 0; i < count; ++i) lookups.ask<kMips>(i, queries.load(run[i].index, false));
  const auto addressing = sampler.addressing;
  lookups.address(addressing, count);
  for (int i = 0; i < count; ++i) {
    prefetch(sampler, lookups.location<kMips>(i), run.first, sampler.base, sampler.mips);
  }
  for (int i = 0; i < count; ++i) sampler.sample(lookups.location<kMips>(i), run[i], colors);

  const auto color =
      load_row<sizeof(typename Sampler::Color) / sizeof(float)>(colors, run.first.index);
  for (int i = count; i < run.count; ++i) store_row(colors, run[i].index, color);
}

template <bool kMips, class Sampler>
BACKLIT_HD void sample_run(const SampleTextureBackward<Sampler>& body, Run run) {
  const auto& [sampler, queries, grad_colors, grad_queries, grad_texels] = body;
  const bool stores = grad_queries.any() && !grad_texels.measuring();

  // Gather the pixels that have a gradient.
  Column<int> has_gradient;
  for (int i = 0; i < run.count; ++i)
    has_gradient.set(i, sampler.has_gradient(run[i], grad_colors));
  int count = 0;
  Column<int> places;
  for (int i = 0; i < run.count; ++i) {
    places.set(count, i);
    count += has_gradient[i];
  }
  for (int i = 0; stores && count < run.count && i < run.count; ++i) {
    grad_queries.store(run[i].index, false, {});
  }
  if (count == 0) return;
  prefetch_next<2>(queries.uv, run);

  Lookups lookups;
  for (int k = 0; k < count; ++k) lookups.ask<kMips>(k, queries.load(run[places[k]].index, false));
  const auto addressing = sampler.addressing;
  lookups.address(addressing, count);
  for (int k = 0; k < count; ++k) {
    const AddressedLocation<float> location = lookups.location<kMips>(k);
    if (stores) prefetch(sampler, location, run.first, sampler.base, sampler.mips);
    if (!grad_texels.wanted()) continue;
    prefetch(sampler, location, run.first, grad_texels.base.sums, grad_texels.mips.sums);
  }

  for (int k = 0; stores && k < count; ++k) {
    const Pixel pixel = run[places[k]];
    grad_queries.store(pixel.index, false,
                       sampler.query_backward(lookups.query<kMips>(k), lookups.location<kMips>(k),
                                              pixel, grad_colors));
  }
  for (int k = 0; grad_texels.wanted() && k < count; ++k) {
    sampler.texels_backward(lookups.location<kMips>(k), run[places[k]], grad_colors, true,
                            grad_texels, SingleLane{});
  }
}

template <class Body>
void visit_in_stages(const Body& body, Run run) {
  if (body.sampler.group_count != 1 || body.sampler.dtype != Dtype::Float32)
    return visit_singly(body, run);
  const auto usual = [&] {
    Body copy = body;  // On which the compiler can see the constants.
    copy.sampler.group_count = 1;
    copy.sampler.dtype = Dtype::Float32;
    return copy;
  };
  if (body.sampler.addressing.filter > Filter::Linear) {
    vectorized([&] { sample_run<true>(usual(), run); });
  } else {
    vectorized([&] { sample_run<false>(usual(), run); });
  }
}

}  // namespace

template <int N>
void visit(const SampleTexture<Sampler<float, N, false>>& body, Run run) {
  visit_in_stages(body, run);
}

template <int N>
void visit(const SampleTextureBackward<Sampler<float, N, false>>& body, Run run) {
  visit_in_stages(body, run);
}

BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTexture, false);
BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTextureBackward, false);
BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTexture, true);
BACKLIT_FOR_EACH_SAMPLER(Cpu, SampleTextureBackward, true);

}  // namespace backlit::mesh
