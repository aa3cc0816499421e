#include "mesh/antialias/antialias.h"

#include "core/operator.h"
#include "mesh/antialias/creases.h"
#include "mesh/tangents/tangents.h"

namespace backlit {
namespace {

using namespace mesh;

void declare_welding(Table& t, const Array& vertices, const Array& triangles) {
  t.input("vertices", vertices, kReal, "V C");
  t.limit("V", 1 << 30);
  declare_triangles(t, triangles);
}

struct Weld {
  static constexpr auto kName = "weld";
  Array vertices, triangles;
  MutableArray welded;

  void declare(Table& t) const {
    declare_welding(t, vertices, triangles);
    t.output("welded", welded, Dtype::Int32, "T 3");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        weld<Real>(backend, vertices, Triangles(triangles), welded.as<int32_t>());
      });
    });
  }
};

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

struct BuildWeldedTopology {
  static constexpr auto kName = "build_welded_topology";
  Array vertices, triangles;
  MutableArray topology;

  void declare(Table& t) const {
    t.operation = "build_topology";
    declare_welding(t, vertices, triangles);
    t.output("topology", topology, Dtype::Int32, "T 3 3");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        const MutableArray welded = Topology::welded_part(topology);
        weld<Real>(backend, vertices, Triangles(triangles), welded.as<int32_t>());
        fill_topology(backend, Triangles(welded), {.links = topology.as<Link>()});
      });
    });
  }
};

struct FindBoundaries {
  static constexpr auto kName = "find_boundaries";
  Mesh mesh;
  Raster raster;
  MutableArray boundaries, no_gradient;
  Array in_front;       ///< The boundaries of the layer before this one.
  Array corner_values;  ///< Where these differ across an edge, `track_creases` sees a crease.

  void declare(Table& t) const {
    t.operation = "antialias";
    t.leaves_gaps = true;
    declare_picture(t, mesh, raster, no_gradient);
    t.input("topology", mesh.topology, Dtype::Int32, "T 3 2|3");
    t.input("in_front", in_front, Dtype::Int32, "N H L").optional();
    t.input("corner_values", corner_values, kReal, "T 3 K").optional();
    t.output("boundaries", boundaries, Dtype::Int32, "N H L");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        const Topology topology(mesh);
        auto edges = boundaries_of<Real>(check, mesh, raster, boundaries);
        edges.picture.geometry.triangles = topology.triangles;
        const Extent extent = edges.picture.extent;
        const uint32_t* const parted = BoundaryTable(in_front.data, extent).parted;

        // The last mask starts as that of the layer in front, and the others as zeros.
        const std::size_t bytes = EdgeMask::word_count(extent) * sizeof(uint32_t);
        backend.fill_bytes(edges.table.edge_mask, 0,
                           (BoundaryTable::kMasks - (in_front ? 1 : 0)) * bytes);
        if (in_front) backend.copy_bytes(edges.table.parted, parted, bytes);

        for_each_pixel(backend, extent, FindCandidates<Real>{edges, topology.links});
        for_each_edge_pixel(backend, extent, edges.table.candidates,
                            ConfirmCandidates<Real>{edges, topology, parted});
        if (!corner_values) return;
        for_each_pixel(backend, extent,
                       FindCreases<Real>{edges, topology, corner_values.as<Real>(), check["K"]});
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

  void tangent(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto edges = boundaries_of<Real>(check, mesh, raster, boundaries);
      const Blend<Boundaries<Real>> blend{edges, check["C"], color.as<Real>(),
                                          output_tangent<Real>(grad_blended)};
      on_backend(context, [&](auto& backend) {
        blend_tangent(backend, edges.table.edge_mask, blend, grad_color.as<Real>(),
                      grad_positions.as<Real>());
      });
    });
  }
};

const Registration<Weld, BuildTopology, BuildWeldedTopology, FindBoundaries, Antialias>
    kRegistration;

}  // namespace

void build_topology(const Context& context, const Array& triangles, const MutableArray& topology) {
  run_forward(context, BuildTopology{triangles, topology});
}

void build_topology(const Context& context, const Array& vertices, const Array& triangles,
                    const MutableArray& topology) {
  run_forward(context, BuildWeldedTopology{vertices, triangles, topology});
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
