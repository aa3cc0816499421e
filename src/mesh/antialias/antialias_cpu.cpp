#include "mesh/antialias/boundary.h"
#include "mesh/antialias/silhouettes.h"
#include "mesh/antialias/topology.h"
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

template void for_each_marked(Cpu&, const Extent&, const uint32_t*, const CopyMarked<float>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*, const CopyMarked<double>&);

template void for_each_pixel(Cpu&, const Extent&, const FindSuspects<float>&);
template void for_each_pixel(Cpu&, const Extent&, const FindSuspects<double>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*, const ConfirmSuspects<float>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*, const ConfirmSuspects<double>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const Blend<Boundaries<float>>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const Blend<Boundaries<double>>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const BlendBackward<Boundaries<float>>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const BlendBackward<Boundaries<double>>&);

template void for_each_pixel(Cpu&, const Extent&, const FindSilhouettes<float>&);
template void for_each_pixel(Cpu&, const Extent&, const FindSilhouettes<double>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const Blend<Silhouettes<float>>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const Blend<Silhouettes<double>>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const BlendBackward<Silhouettes<float>>&);
template void for_each_marked(Cpu&, const Extent&, const uint32_t*,
                              const BlendBackward<Silhouettes<double>>&);

}  // namespace backlit::mesh
