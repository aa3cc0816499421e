#include "mesh/shade/sides.h"

#include "core/operator.h"
#include "mesh/tables.h"

namespace backlit::mesh {
namespace {

struct FindSides {
  static constexpr auto kName = "find_sides";
  Mesh mesh;
  Raster raster;
  Array normals;
  MutableArray sides, no_gradient;

  void declare(Table& t) const {
    t.input("triangle_id", raster.triangle_id, Dtype::Int32, "N H W");
    declare_mesh(t, mesh, no_gradient);
    declare_extent(t);
    t.input("normals", normals, kReal, "N H W 3");
    t.output("sides", sides, kReal, "N H W 1");
  }

  void forward(const Context& context, const Checks& check) const {
    const Extent extent = extent_of(check);
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        auto* const windings = backend.template scratch<int8_t>(extent.count());
        for_each_pixel(backend, extent, FindWindings<Real>{{mesh, raster, extent}, windings});
        for_each_pixel(backend, extent,
                       VoteOnSides<Real>{extent, windings, normals.as<Real>(), sides.as<Real>()});
      });
    });
  }
};

const Registration<FindSides> kRegistration;

}  // namespace
}  // namespace backlit::mesh
