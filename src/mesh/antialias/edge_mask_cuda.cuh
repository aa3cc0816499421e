// CUDA's schedule for edge pixels. There are few of them and each is a long chain of loads, so
// the grid is one that the GPU holds at once, and a block packs its pixels into as few warps as it
// can. Its words come in short runs from all over the batch, so that a silhouette along a row does
// not fall to one block.
#pragma once

#include "mesh/antialias/edge_mask.h"
#include "mesh/pixels_cuda.cuh"

namespace backlit::mesh {

inline constexpr int kEdgeThreads = 128;

/// The word that a thread of the calling block counts in one round.
BACKLIT_DEVICE int64_t word_of_thread(int thread, int round) {
  constexpr int kRun = 8;  // One sector of memory.
  const int run = (round * kEdgeThreads + thread) / kRun;
  return (int64_t{run} * gridDim.x + blockIdx.x) * kRun + thread % kRun;
}

/// Each thread counts the items in its words. Then the block's threads take one item each.
template <class Body>
__global__ void __launch_bounds__(kEdgeThreads, blocks_for(Body::kRegisters, kEdgeThreads))
    edge_pixel_kernel(const Extent extent, const uint32_t* edge_mask, int64_t words, int rounds,
                      const Body body) {
  constexpr int kWarps = kEdgeThreads / warp::kSize;
  __shared__ int ends[kWarps][warp::kSize];  // Running counts within each warp.
  const auto mask_word = [&](int thread, int round) {
    const int64_t word = word_of_thread(thread, round);
    return word < words ? edge_mask[word] : 0;
  };

  const auto thread = static_cast<int>(threadIdx.x);
  int count = 0;
#pragma unroll 4
  for (int round = 0; round < rounds; ++round) {
    count += count_bits(EdgeMask::items<Body>(mask_word(thread, round)));
  }
  ends[thread / warp::kSize][warp::lane()] = warp::prefix_sum(count);
  __syncthreads();

  for (int item = thread;; item += kEdgeThreads) {
    // Narrow the item down to a warp, a lane, a word and a bit.
    int rank = item;
    int group = 0;
    for (; group < kWarps && rank >= ends[group][warp::kSize - 1]; ++group) {
      rank -= ends[group][warp::kSize - 1];
    }
    if (group == kWarps) return;
    int lane = 0;
    BACKLIT_UNROLL
    for (int step = warp::kSize / 2; step > 0; step /= 2) {
      if (ends[group][lane + step - 1] <= rank) lane += step;
    }
    if (lane > 0) rank -= ends[group][lane - 1];

    const int owner = group * warp::kSize + lane;
    int round = 0;
    uint32_t word = mask_word(owner, 0);
    for (; rank >= count_bits(EdgeMask::items<Body>(word)); word = mask_word(owner, ++round)) {
      rank -= count_bits(EdgeMask::items<Body>(word));
    }
    uint32_t items = EdgeMask::items<Body>(word);
    for (; rank > 0; --rank) items &= items - 1;
    EdgeMask::visit(body, extent, word_of_thread(owner, round), word, lowest_bit(items));
  }
}

template <class Body>
void for_each_edge_pixel(Cuda& cuda, const Extent& extent, const uint32_t* edge_mask,
                         const Body& body) {
  constexpr int kMostRounds = 16;
  const int64_t words = EdgeMask::word_count(extent);
  if (words == 0) return;
  const int resident = blocks_for(Body::kRegisters, kEdgeThreads) * cuda.multiprocessors();
  const auto rounds = static_cast<int>(
      min<int64_t>(divide_up(words, int64_t{kEdgeThreads} * (resident - 1)), kMostRounds));
  // With an odd number, the runs in one column of the images are shared out too.
  const int64_t blocks = divide_up(words, kEdgeThreads * rounds) | 1;
  launch(cuda, edge_pixel_kernel<Body>, {blocks, kEdgeThreads}, extent, edge_mask, words, rounds,
         body);
}

}  // namespace backlit::mesh
