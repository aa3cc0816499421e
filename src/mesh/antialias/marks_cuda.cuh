// CUDA's schedule for marked pixels. A block lists those of its words and then takes a thread for
// each. Its words come in short runs from all over the batch, so that a silhouette along a row does
// not fall to one block.
#pragma once

#include "mesh/antialias/marks.h"
#include "mesh/pixels_cuda.cuh"

namespace backlit::mesh {

template <class Body>
struct MarkedBlock {
  static constexpr int kThreads = 128;
  static constexpr int kRunWords = 8;  ///< One sector of memory.
  static constexpr int kWords = TakesPairs<Body> ? 2 * kThreads : 4 * kThreads;
  static constexpr int kMostItems = kWords * (TakesPairs<Body> ? 32 : Marks::kPixelsPerWord);

  /// The calling block's i-th word.
  static BACKLIT_DEVICE int64_t word(int i) {
    return (int64_t{i / kRunWords} * gridDim.x + blockIdx.x) * kRunWords + i % kRunWords;
  }
};

template <class Body>
__global__ void __launch_bounds__(MarkedBlock<Body>::kThreads)
    marked_kernel(const Extent extent, const uint32_t* marks, const Body body) {
  using Block = MarkedBlock<Body>;
  constexpr int kRounds = Block::kWords / Block::kThreads;
  __shared__ uint16_t items[Block::kMostItems];  // Of word, place and directions: 9, 3 and 4 bits.
  __shared__ int count;

  const auto thread = static_cast<int>(threadIdx.x);
  Vec<uint32_t, kRounds> words;
  BACKLIT_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int64_t word = Block::word(round * Block::kThreads + thread);
    words[round] = word < Marks::word_count(extent) ? marks[word] : 0;
  }
  if (thread == 0) count = 0;
  __syncthreads();

  BACKLIT_UNROLL
  for (int round = 0; round < kRounds; ++round) {
    const int word = round * Block::kThreads + thread;
    Marks::for_each_item<Body>(words[round], [&](int place, uint32_t directions) {
      items[atomic_add(&count, 1)] = static_cast<uint16_t>(word << 7 | place << 4 | directions);
    });
  }
  __syncthreads();

  for (int i = thread; i < count; i += Block::kThreads) {
    const uint32_t item = items[i];
    body(Marks::pixel(extent, Block::word(item >> 7), item >> 4 & 7), item & 15);
  }
}

template <class Body>
void for_each_marked(Cuda& cuda, const Extent& extent, const uint32_t* marks, const Body& body) {
  using Block = MarkedBlock<Body>;
  // With an odd number, the runs of one column of the images are shared out too.
  const int64_t blocks = divide_up(Marks::word_count(extent), Block::kWords) | 1;
  launch(cuda, marked_kernel<Body>, {blocks, Block::kThreads}, extent, marks, body);
}

}  // namespace backlit::mesh
