#include "mesh/trace/trace.h"

#include "backlit/rays.h"
#include "core/operator.h"
#include "core/pointwise.h"
#include "mesh/tables.h"

namespace backlit {
namespace {

using namespace mesh;

ArrayRow& declare_solid(Table& t, const Array& vertices, const Array& triangles) {
  declare_triangles(t, triangles);
  ArrayRow& row = t.input("vertices", vertices, kReal, "V 3");
  t.limit("V", INT32_MAX);
  return row;
}

template <class Real>
Solid<Real> solid_of(const Array& vertices, const Array& triangles) {
  return {vertices.as<Real>(), VertexRows(vertices.shape), Triangles(triangles)};
}

struct TriangleBounds {
  static constexpr auto kName = "triangle_bounds";
  Array vertices, triangles;
  MutableArray bounds;

  void declare(Table& t) const {
    declare_solid(t, vertices, triangles);
    t.output("bounds", bounds, Dtype::Float32, "T 2 3");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const BoundTriangles<Real> work{solid_of<Real>(vertices, triangles), bounds.as<Aabb>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }
};

struct TraceTriangles {
  static constexpr auto kName = "trace_triangles";
  TraceArrays<Array> in;
  TriangleTraceOptions options;
  TriangleHits<MutableArray> hits;
  TriangleHits<Array> grad_hits;
  TraceArrays<MutableArray> grad;

  void declare(Table& t) const {
    const auto is_number = [](double value) { return value == value; };
    t.option("tmin", options.tmin).must_be("a number", is_number);
    t.option("tmax", options.tmax).must_be("a number", is_number);
    t.option("any_hit", options.any_hit);
    declare_solid(t, in.vertices, options.triangles).gradient(grad.vertices);
    t.input("origins", in.origins, kReal, "... 3").gradient(grad.origins);
    t.input("directions", in.directions, kReal, "... 3").gradient(grad.directions);
    t.input("tmin", options.tmins, kReal, "...").optional();
    t.input("tmax", options.tmaxes, kReal, "...").optional();
    t.input("bvh", options.bvh, Dtype::Int32, "1 T 16").optional();
    t.output("barycentrics", hits.barycentrics, kReal, "... 2")
        .saved()
        .gradient(grad_hits.barycentrics);
    t.output("distance", hits.distance, kReal, "...").saved().gradient(grad_hits.distance);
    t.output("triangle_id", hits.triangle_id, Dtype::Int32, "...").saved();
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      Trace<Real> work{tracing<Real>(check),
                       options.bvh.as<BvhNode>(),
                       static_cast<Real>(options.tmin),
                       static_cast<Real>(options.tmax),
                       options.tmins.as<Real>(),
                       options.tmaxes.as<Real>(),
                       options.any_hit};
      on_backend(context, [&](auto& backend) {
        if (!options.bvh && check["T"] > 0) {
          auto* const bounds = backend.template scratch<Aabb>(check["T"]);
          auto* const nodes = backend.template scratch<BvhNode>(check["T"]);
          run_pointwise(backend, BoundTriangles<Real>{work.solid, bounds});
          build_bvh(backend, bounds, 1, check["T"], nodes);
          work.nodes = nodes;
        }
        run_pointwise(backend, work);
      });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      TraceBackward<Real> work{tracing<Real>(check), grad_hits.barycentrics.as<Real>(),
                               grad_hits.distance.as<Real>(), grad.origins.as<Real>(),
                               grad.directions.as<Real>()};
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 0);
        summation.into(grad.vertices, work.grad_vertices);
        summation.run([&] { run_pointwise(backend, work); });
      });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const TraceTangent<Real> work{tracing<Real>(check),
                                    grad.vertices.as<Real>(),
                                    grad.origins.as<Real>(),
                                    grad.directions.as<Real>(),
                                    output_tangent<Real>(grad_hits.barycentrics),
                                    output_tangent<Real>(grad_hits.distance)};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  template <class Real>
  [[nodiscard]] Tracing<Real> tracing(const Checks& check) const {
    return {solid_of<Real>(in.vertices, options.triangles),
            check["..."],
            in.origins.as<Real>(),
            in.directions.as<Real>(),
            hits.triangle_id.as<int32_t>(),
            hits.barycentrics.as<Real>(),
            hits.distance.as<Real>()};
  }
};

const Registration<TriangleBounds, TraceTriangles> kRegistration;

}  // namespace

void triangle_bounds(const Context& context, const Array& vertices, const Array& triangles,
                     const MutableArray& bounds) {
  run_forward(context, TriangleBounds{vertices, triangles, bounds});
}

void trace_triangles(const Context& context, const TraceArrays<Array>& inputs,
                     const TriangleTraceOptions& options, const TriangleHits<MutableArray>& hits) {
  run_forward(context, TraceTriangles{inputs, options, hits});
}

void trace_triangles_backward(const Context& context, const TraceArrays<Array>& inputs,
                              const TriangleTraceOptions& options, const TriangleHits<Array>& hits,
                              const TriangleHits<Array>& grad_hits,
                              const TraceArrays<MutableArray>& grad_inputs) {
  const TriangleHits<MutableArray> saved{as_saved(hits.triangle_id), as_saved(hits.barycentrics),
                                         as_saved(hits.distance)};
  run_backward(context, TraceTriangles{inputs, options, saved, grad_hits, grad_inputs});
}

}  // namespace backlit
