// The usual texture is flat, float32, and has at most four channels. It takes a run of pixels in
// stages: vector code finds every footprint, their texels are all requested from memory, and a
// tight loop filters them.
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
    const auto* rows = static_cast<const typename Sampler::Color*>(level == 0 ? base : mips);
    if (rows == nullptr) return;
    rows += sampler.first_row(pixel, level, 0);
    BACKLIT_UNROLL
    for (int k = 0; k < 4; ++k) {
      // A texel may lie across two cache lines, so a pair is asked for by its outer ends.
      const auto* texel = reinterpret_cast<const char*>(rows + max(footprint.texels[k], 0));
      backlit::prefetch(texel + k % 2 * (sizeof(*rows) - 1));
    }
  };
  request(location.fine, location.level);
  if (location.blend > 0) request(location.coarse, location.level + 1);
}

template <bool kMips, class Sampler>
BACKLIT_HD void sample_run(const SampleTexture<Sampler>& body, Run run) {
  Lookups lookups;
  for (int i = 0; i < run.count; ++i) lookups.ask(i, body.queries.load(run[i].index, false));
  const auto addressing = body.sampler.addressing;
  lookups.address(addressing, run.count);
  for (int i = 0; i < run.count; ++i) {
    prefetch(body.sampler, lookups.location<kMips>(i), run.first, body.sampler.base,
             body.sampler.mips);
  }
  for (int i = 0; i < run.count; ++i) {
    body.sampler.sample(lookups.location<kMips>(i), run[i], body.colors);
  }
}

template <bool kMips, class Sampler>
BACKLIT_HD void sample_run(const SampleTextureBackward<Sampler>& body, Run run) {
  const auto& [sampler, queries, grad_colors, grad_queries, grad_texels] = body;
  const bool stores = grad_queries.any() && !grad_texels.measuring();

  // Gather the pixels that have a gradient.
  int count = 0;
  Column<int> places;
  Lookups lookups;
  for (int i = 0; i < run.count; ++i) {
    if (sampler.has_gradient(run[i], grad_colors)) {
      places.set(count, i);
      lookups.ask(count++, queries.load(run[i].index, false));
    } else if (stores) {
      grad_queries.store(run[i].index, false, {});
    }
  }
  const auto addressing = sampler.addressing;
  lookups.address(addressing, count);
  for (int k = 0; k < count; ++k) {
    const AddressedLocation<float> location = lookups.location<kMips>(k);
    if (stores) prefetch(sampler, location, run.first, sampler.base, sampler.mips);
    prefetch(sampler, location, run.first, grad_texels.base.sums, grad_texels.mips.sums);
  }

  for (int k = 0; stores && k < count; ++k) {
    const Pixel pixel = run[places[k]];
    grad_queries.store(
        pixel.index, false,
        sampler.query_backward(lookups.query(k), lookups.location<kMips>(k), pixel, grad_colors));
  }
  for (int k = 0; grad_texels.wanted() && k < count; ++k) {
    sampler.texels_backward(lookups.location<kMips>(k), run[places[k]], grad_colors, true,
                            grad_texels, SingleLane{});
  }
}

template <class Body>
void visit_in_stages(const Body& body, Run run) {
  if (body.sampler.groups != 1 || body.sampler.dtype != Dtype::Float32)
    return visit_singly(body, run);
  const auto usual = [&] {
    Body copy = body;  // On which the compiler can see the constants.
    copy.sampler.groups = 1;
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
