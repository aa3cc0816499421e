// The rows that the mesh operators' tables share.
#pragma once

#include "backlit/mesh.h"
#include "core/checks.h"
#include "mesh/pixels.h"

namespace backlit::mesh {

/// Binds T.
void declare_triangles(Table& t, const Array& triangles);

/// Binds V and T, and N if each image has its own positions.
void declare_mesh(Table& t, const Mesh& mesh, const Array& grad_positions);

/// The limits of N, H and W.
void declare_extent(Table& t);

/// N, H and W.
Extent extent_of(const Checks& check);

}  // namespace backlit::mesh
