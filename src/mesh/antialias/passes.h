// All that a back end runs for antialiasing.
#pragma once

#include "mesh/antialias/creases.h"
#include "mesh/antialias/silhouettes.h"
#include "mesh/antialias/topology.h"

/// Instantiates its schedules in one precision.
#define BACKLIT_FOR_EACH_ANTIALIAS_PASS(Backend, Real)                                 \
  template void for_each_pixel(Backend&, const Extent&, const FindCandidates<Real>&);  \
  template void for_each_pixel(Backend&, const Extent&, const FindCreases<Real>&);     \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,          \
                                    const CreaseBackward<ColorJump<Real>>&);           \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,          \
                                    const CreaseBackward<BarycentricSlope<Real>>&);    \
  template void weld<Real>(Backend&, const Array&, const Triangles&, int32_t*);        \
  template void for_each_pixel(Backend&, const Extent&, const FindSilhouettes<Real>&); \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,          \
                                    const ConfirmCandidates<Real>&);                   \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,          \
                                    const Blend<Boundaries<Real>>&);                   \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,          \
                                    const Blend<Silhouettes<Real>>&);                  \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,          \
                                    const BlendBackward<Boundaries<Real>>&);           \
  template void for_each_edge_pixel(Backend&, const Extent&, const uint32_t*,          \
                                    const BlendBackward<Silhouettes<Real>>&)
