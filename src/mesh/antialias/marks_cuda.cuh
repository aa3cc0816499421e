// CUDA's schedule for marked pixels. There are few of them and each is a long chain of loads, so
// the grid is one that the GPU holds at once, and a block packs its pixels into as few warps as it
// can. Its words come in short runs from all over the batch, so that a silhouette along a row does
// not fall to one block.
#pragma once

#include "mesh/antialias/marks.h"
#include "mesh/pixels_cuda.cuh"

namespace backlit::mesh {

inline constexpr int kMarkedThreads = 128;

/// The word that a thread of the calling block counts in one round.
BACKLIT_DEVICE int64_t word_of_thread(int thread, int round) {
  constexpr int kRun = 8;  // One sector of memory.
  const int run = (round * kMarkedThreads + thread) / kRun;
  return (int64_t{run} * gridDim.x + blockIdx.x) * kRun + thread % kRun;
}

/// Each thread counts the items in its words. Then the block's threads take one item each.
template <class Body>
__global__ void __launch_bounds__(kMarkedThreads, blocks_for(Body::kRegisters, kMarkedThreads))
    marked_kernel(const Extent extent, const uint32_t* marks, int64_t words, int rounds,
                  const Body body) {
  constexpr int kWarps = kMarkedThreads / warp::kSize;
  __shared__ int ends[kWarps][warp::kSize];  // Running counts within each warp.
  const auto marks_of = [&](int thread, int round) {
    const int64_t word = word_of_thread(thread, round);
    return word < words ? marks[word] : 0;
  };

  const auto thread = static_cast<int>(threadIdx.x);
  int count = 0;
#pragma unroll 4
  for (int round = 0; round < rounds; ++round) {
    count += count_bits(Marks::items<Body>(marks_of(thread, round)));
  }
  ends[thread / warp::kSize][warp::lane()] = warp::prefix_sum(count);
  __syncthreads();

  for (int item = thread;; item += kMarkedThreads) {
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
    uint32_t word = marks_of(owner, 0);
    for (; rank >= count_bits(Marks::items<Body>(word)); word = marks_of(owner, ++round)) {
      rank -= count_bits(Marks::items<Body>(word));
    }
    uint32_t items = Marks::items<Body>(word);
    for (; rank > 0; --rank) items &= items - 1;
    Marks::visit(body, extent, word_of_thread(owner, round), word, lowest_bit(items));
  }
}

template <class Body>
void for_each_marked(Cuda& cuda, const Extent& extent, const uint32_t* marks, const Body& body) {
  constexpr int kMostRounds = 16;
  const int64_t words = Marks::word_count(extent);
  if (words == 0) return;
  const int resident = blocks_for(Body::kRegisters, kMarkedThreads) * cuda.multiprocessors();
  const auto rounds = static_cast<int>(
      min<int64_t>(divide_up(words, int64_t{kMarkedThreads} * (resident - 1)), kMostRounds));
  // With an odd number, the runs in one column of the images are shared out too.
  const int64_t blocks = divide_up(words, kMarkedThreads * rounds) | 1;
  launch(cuda, marked_kernel<Body>, {blocks, kMarkedThreads}, extent, marks, words, rounds, body);
}

}  // namespace backlit::mesh
