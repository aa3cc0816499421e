#include "mesh/antialias/antialias.h"

#include "core/operator.h"
#include "mesh/antialias/search.h"
#include "mesh/antialias/topology.h"

namespace backlit {
namespace {

using namespace mesh;

struct BuildTopology {
  static constexpr auto kName = "build_topology";
  Array triangles;
  MutableArray topology;

  void declare(Table& t) const {
    declare_triangles(t, triangles);
    t.output("topology", topology, Dtype::Int32, "T 3 2");
  }

  void forward(const Context& context, const Checks& /*check*/) const {
    on_backend(context, [&](auto& backend) {
      fill_topology(backend, Triangles(triangles), {.links = topology.as<Link>()});
    });
  }
};

struct FindBoundaries {
  static constexpr auto kName = "find_boundaries";
  Mesh mesh;
  Raster raster;
  MutableArray boundaries, no_gradient;

  void declare(Table& t) const {
    t.operation = "antialias";
    t.leaves_gaps = true;
    declare_picture(t, mesh, raster, no_gradient);
    t.input("topology", mesh.topology, Dtype::Int32, "T 3 2");
    t.output("boundaries", boundaries, Dtype::Int32, "N H L");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto edges = boundaries_of<Real>(check, mesh, raster, boundaries);
      const Extent extent = edges.picture.extent;
      const auto* const topology = mesh.topology.as<Link>();
      on_backend(context, [&](auto& backend) {
        backend.fill_bytes(edges.table.edge_mask, 0,
                           2 * EdgeMask::word_count(extent) * sizeof(uint32_t));
        for_each_pixel(backend, extent, FindCandidates<Real>{edges, topology});
        for_each_edge_pixel(backend, extent, edges.table.candidates,
                            ConfirmCandidates<Real>{edges, topology});
      });
    });
  }
};

struct Antialias {
  static constexpr auto kName = "antialias";
  Mesh mesh;
  Raster raster;
  Array boundaries, color;
  MutableArray blended;
  Array grad_blended;
  MutableArray grad_color, grad_positions;

  void declare(Table& t) const {
    declare_picture(t, mesh, raster, grad_positions);
    t.input("boundaries", boundaries, Dtype::Int32, "N H L");
    t.input("color", color, kReal, "N H W C").gradient(grad_color);
    t.output("blended", blended, kReal, "N H W C").gradient(grad_blended);
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto edges = boundaries_of<Real>(check, mesh, raster, boundaries);
      const Blend<Boundaries<Real>> body{edges, check["C"], color.as<Real>(), blended.as<Real>()};
      on_backend(context, [&](auto& backend) {
        backend.copy_bytes(body.blended, body.colors, color.bytes());
        for_each_edge_pixel(backend, edges.picture.extent, edges.table.edge_mask, body);
      });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto edges = boundaries_of<Real>(check, mesh, raster, boundaries);
      blend_backward(context, check, edges, edges.table.edge_mask, color, grad_blended, grad_color,
                     grad_positions);
    });
  }
};

const Registration<BuildTopology, FindBoundaries, Antialias> kRegistration;

}  // namespace

void build_topology(const Context& context, const Array& triangles, const MutableArray& topology) {
  run_forward(context, BuildTopology{triangles, topology});
}

std::int64_t boundary_row_length(int width) { return BoundaryTable::words_per_row<int64_t>(width); }

void find_boundaries(const Context& context, const Mesh& mesh, const Raster& raster,
                     const MutableArray& boundaries) {
  run_forward(context, FindBoundaries{mesh, raster, boundaries});
}

void antialias(const Context& context, const Mesh& mesh, const Raster& raster,
               const Array& boundaries, const Array& color, const MutableArray& blended) {
  run_forward(context, Antialias{mesh, raster, boundaries, color, blended});
}

void antialias_backward(const Context& context, const Mesh& mesh, const Raster& raster,
                        const Array& boundaries, const Array& color, const Array& grad_blended,
                        const MutableArray& grad_color, const MutableArray& grad_positions) {
  run_backward(
      context,
      Antialias{mesh, raster, boundaries, color, {}, grad_blended, grad_color, grad_positions});
}

}  // namespace backlit
