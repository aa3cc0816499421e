#include "bvh/build.h"
#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"

namespace backlit {
namespace {

constexpr int kThreads = 256;

/// Enough to fill the device, and few enough that their atomics do not queue.
constexpr int64_t kMaxBlocksPerTree = 512;

__global__ void span_kernel(const Aabb* bounds, int64_t count, int64_t blocks_per_tree,
                            bvh::CentreSpan* spans) {
  const int64_t threads = blocks_per_tree * kThreads;
  const int64_t tree = global_thread() / threads;
  const Aabb own =
      bvh::span_of_centres(bounds + tree * count, global_thread() % threads, count, threads);
  const Aabb span = warp::reduce(own, [](const Aabb& a, const Aabb& b) { return merge(a, b); });
  if (warp::lane() == 0) spans[tree].include(span);
}

}  // namespace

void build_bvh(Cuda& cuda, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes) {
  if (batch * count == 0) return;
  auto* spans = cuda.zeroed_scratch<bvh::CentreSpan>(batch);
  const int64_t blocks_per_tree = min(divide_up(count, kThreads), kMaxBlocksPerTree);
  launch(cuda, span_kernel, {batch * blocks_per_tree, kThreads}, bounds, count, blocks_per_tree,
         spans);
  bvh::build(cuda, bounds, spans, batch, count, nodes);
}

void refit_bvh(Cuda& cuda, const Aabb* bounds, int64_t batch, int64_t count, BvhNode* nodes) {
  for_each(cuda, batch * count, bvh::FitBounds{bounds, count, nodes});
}

}  // namespace backlit
