// What the drop-in for nvdiffrast needs besides <backlit/mesh.h>: antialiasing that sees only the
// silhouette edges of the triangles at the pixels' centres, with damped gradients.
#pragma once

#include "backlit/mesh.h"

namespace backlit::nvdiffrast {

/// Fills int32 [T, 3] with the vertex across each edge, or -1. Edge k lies opposite vertex k.
void build_wings(const Context& context, const Array& triangles,
                 const MutableArray& opposite_vertices);

/// `silhouettes` is for the adjoint: opaque, int32 [N, H, (W + 7) / 8]. `opposite_vertices` that
/// are left out are built.
void antialias_silhouettes(const Context& context, const Mesh& mesh, const Raster& raster,
                           const Array& opposite_vertices, const Array& color,
                           const MutableArray& blended, const MutableArray& silhouettes);

void antialias_silhouettes_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                                    const Array& silhouettes, const Array& color,
                                    double pos_gradient_boost, const Array& grad_blended,
                                    const MutableArray& grad_color,
                                    const MutableArray& grad_positions);

}  // namespace backlit::nvdiffrast
