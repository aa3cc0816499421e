#include "backlit/mvp.h"

#include "core/operator.h"
#include "core/parallel.h"
#include "volumes/mvp/passes.h"

namespace backlit::mvp {
namespace {

/// The number of nodes in a tree over K boxes.
void declare_nodes(Table& t) {
  t.limit("K", kBvhMaxPrimitives - 1);
  t.size("nodes", max(2 * t["K"], 1) - 1);
}

struct ComputeRaydirs {
  static constexpr auto kName = "compute_raydirs";
  Cameras cameras;
  double volradius;
  MutableArray raypos, raydir, tminmax;
  std::optional<int> height, width;

  void declare(Table& t) const {
    t.option("volradius", volradius).must_be("finite and not zero", [](double x) {
      return x != 0 && is_finite(x);
    });
    t.option("height", height).binds("H");
    t.option("width", width).binds("W");
    t.input("viewpos", cameras.viewpos, kReal, "N 3");
    t.input("viewrot", cameras.viewrot, kReal, "N 3 3");
    t.input("focal", cameras.focal, kReal, "N 2");
    t.input("princpt", cameras.princpt, kReal, "N 2");
    t.input("pixelcoords", cameras.pixelcoords, kReal, "N H W 2").optional();
    t.output("raypos", raypos, kReal, "N H W 3");
    t.output("raydir", raydir, kReal, "N H W 3");
    t.output("tminmax", tminmax, kReal, "N H W 2");
  }

  void forward(const Context& context, const Checks& check) const {
    on_backend(context, [&](auto& backend) {
      with_real(check.real(), [&]<class Real>() {
        for_each(backend, check["N"] * check["H"] * check["W"],
                 CameraRays<Real>{cameras.viewpos.as<Real>(), cameras.viewrot.as<Real>(),
                                  cameras.focal.as<Real>(), cameras.princpt.as<Real>(),
                                  cameras.pixelcoords.as<Real>(), static_cast<Real>(volradius),
                                  check["H"], check["W"], raypos.as<Real>(), raydir.as<Real>(),
                                  tminmax.as<Real>()});
      });
    });
  }
};

struct ComputeMorton {
  static constexpr auto kName = "compute_morton";
  Array primpos;
  MutableArray code;

  void declare(Table& t) const {
    t.input("primpos", primpos, Dtype::Float32, "N K 3");
    t.output("code", code, Dtype::Int32, "N K");
  }

  void forward(const Context& context, const Checks& /*check*/) const {
    on_backend(context, [&](auto& backend) {
      for_each(backend, code.shape.count(), MortonCodes{primpos.as<float>(), code.as<int32_t>()});
    });
  }
};

struct BuildTree {
  static constexpr auto kName = "build_tree";
  Array sortedcode;
  MutableArray nodechildren, nodeparent;

  void declare(Table& t) const {
    t.input("sortedcode", sortedcode, Dtype::Int32, "N K");
    declare_nodes(t);
    t.output("nodechildren", nodechildren, Dtype::Int32, "N nodes 2");
    t.output("nodeparent", nodeparent, Dtype::Int32, "N nodes");
  }

  void forward(const Context& context, const Checks& check) const {
    on_backend(context, [&](auto& backend) {
      for_each(backend, nodeparent.shape.count(),
               LinkTree{sortedcode.as<uint32_t>(), static_cast<int32_t>(check["K"]),
                        nodechildren.as<int32_t>(), nodeparent.as<int32_t>()});
    });
  }
};

struct ComputeAabb {
  static constexpr auto kName = "compute_aabb";
  Array primpos, primrot, primscale, sortedobjid, nodechildren, nodeparent;
  MutableArray nodeaabb;

  void declare(Table& t) const {
    t.input("primpos", primpos, Dtype::Float32, "N K 3");
    t.input("primrot", primrot, Dtype::Float32, "N K 3 3");
    t.input("primscale", primscale, Dtype::Float32, "N K 3");
    t.input("sortedobjid", sortedobjid, Dtype::Int32, "N K");
    declare_nodes(t);
    t.input("nodechildren", nodechildren, Dtype::Int32, "N nodes 2");
    t.input("nodeparent", nodeparent, Dtype::Int32, "N nodes");
    t.output("nodeaabb", nodeaabb, Dtype::Float32, "N nodes 2 3");
  }

  void forward(const Context& context, const Checks& check) const {
    on_backend(context, [&](auto& backend) {
      backend.fill_bytes(nodeaabb.as<Aabb>(), 0xff, nodeaabb.bytes());
      for_each(backend, sortedobjid.shape.count(),
               BoundTree{{primpos.as<float>(), primrot.as<float>(), primscale.as<float>(), true},
                         sortedobjid.as<int32_t>(),
                         nodechildren.as<int32_t>(),
                         nodeparent.as<int32_t>(),
                         static_cast<int32_t>(check["K"]),
                         backend.template zeroed_scratch<int32_t>(nodeparent.shape.count()),
                         nodeaabb.as<Aabb>()});
    });
  }
};

const Registration<ComputeRaydirs, ComputeMorton, BuildTree, ComputeAabb> kRegistration;

}  // namespace

void compute_raydirs(const Context& context, const Cameras& cameras, double volradius,
                     const MutableArray& raypos, const MutableArray& raydir,
                     const MutableArray& tminmax) {
  run_forward(context, ComputeRaydirs{cameras, volradius, raypos, raydir, tminmax});
}

void compute_morton(const Context& context, const Array& primpos, const MutableArray& code) {
  run_forward(context, ComputeMorton{primpos, code});
}

void build_tree(const Context& context, const Array& sortedcode, const MutableArray& nodechildren,
                const MutableArray& nodeparent) {
  run_forward(context, BuildTree{sortedcode, nodechildren, nodeparent});
}

void compute_aabb(const Context& context, const Array& primpos, const Array& primrot,
                  const Array& primscale, const Array& sortedobjid, const Array& nodechildren,
                  const Array& nodeparent, const MutableArray& nodeaabb) {
  run_forward(context, ComputeAabb{primpos, primrot, primscale, sortedobjid, nodechildren,
                                   nodeparent, nodeaabb});
}

}  // namespace backlit::mvp
