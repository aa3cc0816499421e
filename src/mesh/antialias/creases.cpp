#include "mesh/antialias/creases.h"

#include "core/operator.h"
#include "mesh/antialias/antialias.h"
#include "mesh/tangents/tangents.h"

namespace backlit::mesh {
namespace {

/// Copies an image, and adds one of the two terms of creases.h to the positions' gradient. A
/// shader's barycentrics must go through it on their way in, and its colours on their way out.
struct TrackCreases {
  static constexpr auto kName = "track_creases";
  enum class Kind : uint8_t { Color, Barycentrics };

  Kind kind = Kind::Color;
  Mesh mesh;
  Raster raster;
  Array boundaries, image, grad_copy;
  MutableArray copy, grad_image, grad_positions;

  void declare(Table& t) const {
    t.option("kind", kind, {"color", "barycentrics"});
    declare_picture(t, mesh, raster, grad_positions);
    t.input("boundaries", boundaries, Dtype::Int32, "N H L");
    t.input("image", image, kReal, "N H W C").gradient(grad_image);
    t.output("copy", copy, kReal, "N H W C").gradient(grad_copy);
  }

  void validate(const Checks& check) const {
    if (kind == Kind::Barycentrics && check["C"] != 2) {
      check.fail("`image` must have two barycentrics, but has " + std::to_string(check["C"]));
    }
  }

  void forward(const Context& context, const Checks& /*check*/) const {
    on_backend(context, [&](auto& backend) {
      backend.copy_bytes(copy.as<void>(), image.data, image.bytes());
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_term(check, [&]<class Real, class Term>(const Boundaries<Real>& edges, const Term& term) {
      const Extent extent = edges.picture.extent;
      CreaseBackward<Term> body{edges, term, grad_copy.as<Real>()};
      on_backend(context, [&](auto& backend) {
        if (grad_image) backend.copy_bytes(grad_image.as<Real>(), grad_copy.data, image.bytes());
        if (!grad_positions) return;
        Summation<Real> summation(backend, edge_terms(extent));
        summation.into(grad_positions, body.grad_positions);
        summation.run([&] { for_each_edge_pixel(backend, extent, edges.table.creases, body); });
      });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    with_term(check, [&]<class Real, class Term>(const Boundaries<Real>& edges, const Term& term) {
      const MoveCreases<Term> body{edges, term, grad_positions.as<Real>(),
                                   output_tangent<Real>(grad_copy)};
      on_backend(context, [&](auto& backend) {
        backend.copy_bytes(body.image, grad_image.data, image.bytes());
        for_each_pixel(backend, edges.picture.extent, body);
      });
    });
  }

  template <class Body>
  void with_term(const Checks& check, const Body& body) const {
    with_real(check.real(), [&]<class Real>() {
      const auto edges = boundaries_of<Real>(check, mesh, raster, boundaries);
      if (kind == Kind::Color) body(edges, ColorJump<Real>{check["C"], image.as<Real>()});
      else body(edges, BarycentricSlope<Real>{PixelGrid<Real>(edges.picture.extent)});
    });
  }
};

const Registration<TrackCreases> kRegistration;

}  // namespace
}  // namespace backlit::mesh
