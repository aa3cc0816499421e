// The CPU's schedule for edge pixels.
#pragma once

#include "mesh/antialias/edge_mask.h"
#include "mesh/pixels_cpu.h"

namespace backlit::mesh {

template <class Body>
void for_each_edge_pixel(Cpu& cpu, const Extent& extent, const uint32_t* edge_mask,
                         const Body& body) {
  parallel_for(cpu, EdgeMask::word_count(extent), 8192, [&](int64_t begin, int64_t end) {
    const Body local = for_this_thread(body);
    for (int64_t word = begin; word < end; ++word) {
      for (uint32_t items = EdgeMask::items<Body>(edge_mask[word]); items != 0;
           items &= items - 1) {
        EdgeMask::visit(local, extent, word, edge_mask[word], lowest_bit(items));
      }
    }
  });
}

}  // namespace backlit::mesh
