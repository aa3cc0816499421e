// The CPU's schedule for marked pixels.
#pragma once

#include "mesh/antialias/marks.h"
#include "mesh/pixels_cpu.h"

namespace backlit::mesh {

template <class Body>
void for_each_marked(Cpu& cpu, const Extent& extent, const uint32_t* marks, const Body& body) {
  parallel_for(cpu, Marks::word_count(extent), 8192, [&](int64_t begin, int64_t end) {
    const Body local = for_this_thread(body);
    for (int64_t word = begin; word < end; ++word) {
      for (uint32_t items = Marks::items<Body>(marks[word]); items != 0; items &= items - 1) {
        Marks::visit(local, extent, word, marks[word], lowest_bit(items));
      }
    }
  });
}

}  // namespace backlit::mesh
