// What `antialias` and its namesake in the drop-in for nvdiffrast share on the host: their checks,
// and the copy of the image on which the marked pixels are then corrected.
#pragma once

#include "core/summation.h"
#include "mesh/antialias/blend.h"
#include "mesh/checks.h"

namespace backlit::mesh {

inline Extent check_picture(Checks& check, const Mesh& mesh, const Raster& raster,
                            const char* name_of_marks, const Array& marks) {
  check_raster(check, raster, &Raster::depth);
  check_mesh(check, mesh);
  const Extent extent = checked_extent(check);
  check.bind("W/8", Marks::words_per_row(extent), "raster");
  check.array(name_of_marks, marks, Dtype::Int32, "N H W/8");
  return extent;
}

template <class Edges>
void blend(const Context& context, Checks& check, const Edges& edges, const Array& marks,
           const Array& color, const MutableArray& blended) {
  using Real = typename Edges::Real;
  check.array("color", color, kReal, "N H W C");
  check.array("blended", blended, kReal, "N H W C");

  const Blend<Edges> body{edges, check["C"], color.as<Real>(), blended.as<Real>()};
  on_backend(context, [&](auto& backend) {
    backend.copy_bytes(body.blended, body.colors, color.bytes());
    for_each_marked(backend, edges.picture.extent, marks.as<uint32_t>(), body);
  });
}

/// A deterministic sum calls this twice, but the colours' gradient is corrected only once.
template <class Backend, class Edges>
void run_blend_backward(Backend& backend, const uint32_t* marks, BlendBackward<Edges>& body) {
  for_each_marked(backend, body.edges.picture.extent, marks, body);
  body.grad_colors = nullptr;
}

template <class Edges>
void blend_backward(const Context& context, Checks& check, const Edges& edges, const Array& marks,
                    const Array& color, const Array& grad_blended, const MutableArray& grad_color,
                    const MutableArray& grad_positions) {
  using Real = typename Edges::Real;
  check.array("color", color, kReal, "N H W C");
  check.array("grad_blended", grad_blended, kReal, "N H W C");
  check.gradient("grad_color", grad_color, color);

  const Extent extent = edges.picture.extent;
  BlendBackward<Edges> body{edges, check["C"], color.as<Real>(), grad_blended.as<Real>(),
                            grad_color.as<Real>()};
  on_backend(context, [&](auto& backend) {
    if (grad_color) backend.copy_bytes(body.grad_colors, body.grad_blended, color.bytes());
    // Edges are lines, so there are few terms.
    Summation<Real> summation(backend,
                              int64_t{32} * extent.images * (extent.height + extent.width));
    summation.into(grad_positions, body.grad_positions);
    summation.run([&] { run_blend_backward(backend, marks.as<uint32_t>(), body); });
  });
}

}  // namespace backlit::mesh
