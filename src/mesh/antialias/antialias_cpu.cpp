#include "mesh/antialias/passes.h"
#include "mesh/pixels_cpu.h"

namespace backlit::mesh {

template <class Body>
void for_each_marked(Cpu& cpu, const Extent& extent, const uint32_t* marks, const Body& body) {
  parallel_for(cpu, Marks::word_count(extent), 8192, [&](int64_t begin, int64_t end) {
    const Body local = for_this_thread(body);
    for (int64_t word = begin; word < end; ++word) {
      for (int place = 0; marks[word] != 0 && place < Marks::kPixelsPerWord; ++place) {
        const uint32_t directions = Marks::directions(marks[word], place);
        if (directions != 0) local(Marks::pixel(extent, word, place), directions);
      }
    }
  });
}

void fill_topology(Cpu& cpu, const Triangles& triangles, Across across, int32_t* topology) {
  run_topology_passes(cpu, triangles, across, topology);
}

BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cpu, float);
BACKLIT_FOR_EACH_ANTIALIAS_PASS(Cpu, double);

}  // namespace backlit::mesh
