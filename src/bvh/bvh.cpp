#include "backlit/bvh.h"

#include "bvh/bvh.h"
#include "core/operator.h"

namespace backlit {
namespace {

struct BuildBvh {
  static constexpr auto kName = "build_bvh";
  Array bounds;
  MutableArray nodes;

  void declare(Table& t) const {
    t.input("bounds", bounds, Dtype::Float32, "N K 2 3");
    t.limit("K", kBvhMaxPrimitives);
    t.output("nodes", nodes, Dtype::Int32, "N K 16");
  }

  void forward(const Context& context, const Checks& check) const {
    on_backend(context, [&](auto& backend) {
      build_bvh(backend, bounds.as<Aabb>(), check["N"], check["K"], nodes.as<BvhNode>());
    });
  }
};

struct RefitBvh {
  static constexpr auto kName = "refit_bvh";
  Array bounds, nodes;
  MutableArray refitted;

  void declare(Table& t) const {
    t.input("bounds", bounds, Dtype::Float32, "N K 2 3");
    t.limit("K", kBvhMaxPrimitives);
    t.input("nodes", nodes, Dtype::Int32, "N K 16");
    t.output("refitted", refitted, Dtype::Int32, "N K 16");
  }

  void forward(const Context& context, const Checks& check) const {
    on_backend(context, [&](auto& backend) {
      if (refitted.data != nodes.data) {
        backend.copy_bytes(refitted.as<BvhNode>(), nodes.data, nodes.bytes());
      }
      refit_bvh(backend, bounds.as<Aabb>(), check["N"], check["K"], refitted.as<BvhNode>());
    });
  }
};

const Registration<BuildBvh, RefitBvh> kRegistration;

}  // namespace

void build_bvh(const Context& context, const Array& bounds, const MutableArray& nodes) {
  run_forward(context, BuildBvh{bounds, nodes});
}

void refit_bvh(const Context& context, const Array& bounds, const Array& nodes,
               const MutableArray& refitted) {
  run_forward(context, RefitBvh{bounds, nodes, refitted});
}

}  // namespace backlit
