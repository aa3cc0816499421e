#include "mesh/antialias/passes.h"
#include "mesh/pixels_cuda.cuh"

namespace backlit::mesh {
namespace {

constexpr int kThreads = 256;

/// A block lists the marked pixels of its words and then takes a thread for each, so that a
/// silhouette along a row does not fall to a few threads.
template <class Body>
__global__ void __launch_bounds__(kThreads)
    marked_kernel(const Extent extent, const uint32_t* marks, const Body body) {
  struct Entry {
    uint8_t word;
    uint8_t place_and_directions;
  };
  __shared__ Entry entries[kThreads * Marks::kPixelsPerWord];
  __shared__ int count;

  const uint32_t word = global_thread() < Marks::word_count(extent) ? marks[global_thread()] : 0;
  if (threadIdx.x == 0) count = 0;
  if (!__syncthreads_or(word != 0)) return;
  for (int place = 0; word != 0 && place < Marks::kPixelsPerWord; ++place) {
    const uint32_t directions = Marks::directions(word, place);
    if (directions == 0) continue;
    entries[atomic_add(&count, 1)] = {static_cast<uint8_t>(threadIdx.x),
                                      static_cast<uint8_t>(place << 4 | directions)};
  }
  __syncthreads();

  for (int i = threadIdx.x; i < count; i += kThreads) {
    const Entry entry = entries[i];
    body(Marks::pixel(extent, int64_t{blockIdx.x} * kThreads + entry.word,
                      entry.place_and_directions >> 4),
         entry.place_and_directions & 15);
  }
}

}  // namespace

template <class Body>
void for_each_marked(Cuda& cuda, const Extent& extent, const uint32_t* marks, const Body& body) {
  launch(cuda, marked_kernel<Body>, {divide_up(Marks::word_count(extent), kThreads), kThreads},
         extent, marks, body);
}

void fill_topology(Cuda& cuda, const Triangles& triangles, Across across, int32_t* topology) {
  run_topology_passes(cuda, triangles, across, topology);
}

BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, float);
BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cuda, double);

}  // namespace backlit::mesh
