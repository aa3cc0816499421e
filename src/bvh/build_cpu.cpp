#include "bvh/build.h"
#include "core/parallel.h"

namespace backlit {

void build_bvh(Cpu& cpu, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes) {
  if (batch * count == 0) return;
  auto* spans = cpu.zeroed_scratch<bvh::CentreSpan>(batch);
  for (int64_t tree = 0; tree < batch; ++tree) {
    parallel_for(cpu, count, 16384, [&](int64_t begin, int64_t end) {
      spans[tree].include(bvh::span_of_centres(bounds + tree * count, begin, end, 1));
    });
  }
  bvh::build(cpu, bounds, spans, batch, count, nodes);
}

void refit_bvh(Cpu& cpu, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes) {
  for_each(cpu, batch * count, bvh::FitBounds{bounds, count, nodes});
}

}  // namespace backlit
