#include "backlit/bvh.h"

#include "bvh/bvh.h"
#include "core/checks.h"

namespace backlit {
namespace {

void check_trees(Checks& check, const Array& bounds, const Array& nodes) {
  check.array("bounds", bounds, Dtype::Float32, "N K 2 3");
  check.at_most("K", kBvhMaxPrimitives);
  check.array("nodes", nodes, Dtype::Int32, "N K 16");
}

}  // namespace

void build_bvh(const Context& context, const Array& bounds, const MutableArray& nodes) {
  Checks check("build_bvh", context);
  check_trees(check, bounds, nodes);
  on_backend(context, [&](auto& backend) {
    build_bvh(backend, bounds.as<Aabb>(), check["N"], check["K"], nodes.as<BvhNode>());
  });
}

void refit_bvh(const Context& context, const Array& bounds, const Array& nodes,
               const MutableArray& refitted) {
  Checks check("refit_bvh", context);
  check_trees(check, bounds, nodes);
  check.array("refitted", refitted, Dtype::Int32, "N K 16");
  on_backend(context, [&](auto& backend) {
    if (refitted.data != nodes.data) {
      backend.copy_bytes(refitted.as<BvhNode>(), nodes.data, nodes.bytes());
    }
    refit_bvh(backend, bounds.as<Aabb>(), check["N"], check["K"], refitted.as<BvhNode>());
  });
}

}  // namespace backlit
