// The checks that the mesh operators share.
#pragma once

#include "backlit/mesh.h"
#include "core/checks.h"
#include "mesh/pixels.h"

namespace backlit::mesh {

/// Binds T.
void check_triangles(Checks& check, const Array& triangles);

/// Binds V and T, and N if each image has its own positions.
void check_mesh(Checks& check, const Mesh& mesh);

/// Binds N, H and W. The raster must be packed, or have ids and the field that the caller `reads`.
void check_raster(Checks& check, const Raster& raster, Array Raster::* reads);

/// N, H and W.
Extent checked_extent(const Checks& check);

}  // namespace backlit::mesh
