// Flat textures take a run of pixels in stages: vector code finds every footprint, and a tight loop
// then reads the texels, with many cache misses under way at once.
#include "mesh/pixels_cpu.h"
#include "mesh/texture/lookups_cpu.h"
#include "mesh/texture/texture.h"

namespace backlit::mesh {
namespace {

template <bool kMips, class Sampler>
BACKLIT_HD void sample_run(const SampleTexture<Sampler>& body, Run run) {
  Lookups lookups;
  for (int i = 0; i < run.count; ++i) lookups.ask(i, body.queries.load(run[i].index, false));
  lookups.address(body.sampler.addressing, run.count);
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
  lookups.address(sampler.addressing, count);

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
  if (body.sampler.addressing.filter > Filter::Linear)
    vectorized([&] { sample_run<true>(body, run); });
  else vectorized([&] { sample_run<false>(body, run); });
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
