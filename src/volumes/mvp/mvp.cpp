#include "backlit/mvp.h"

#include "core/checks.h"
#include "core/parallel.h"
#include "volumes/mvp/passes.h"

namespace backlit::mvp {
namespace {

/// Binds the number of nodes in a tree over K boxes.
void bind_nodes(Checks& check, std::string_view source) {
  check.at_most("K", kBvhMaxPrimitives - 1);
  check.bind("nodes", max<int64_t>(2 * check["K"] - 1, 0), source);
}

}  // namespace

void compute_raydirs(const Context& context, const Cameras& cameras, double volradius,
                     const MutableArray& raypos, const MutableArray& raydir,
                     const MutableArray& tminmax) {
  Checks check("compute_raydirs", context);
  check.array("viewpos", cameras.viewpos, kReal, "N 3");
  check.array("viewrot", cameras.viewrot, kReal, "N 3 3");
  check.array("focal", cameras.focal, kReal, "N 2");
  check.array("princpt", cameras.princpt, kReal, "N 2");
  check.optional("pixelcoords", cameras.pixelcoords, kReal, "N H W 2");
  check.array("raypos", raypos, kReal, "N H W 3");
  check.array("raydir", raydir, kReal, "N H W 3");
  check.array("tminmax", tminmax, kReal, "N H W 2");
  if (volradius == 0 || !is_finite(volradius))
    check.fail("`volradius` must be finite and not zero");

  on_backend(context, [&](auto& backend) {
    with_real(check.real(), [&]<class Real>() {
      for_each(
          backend, check["N"] * check["H"] * check["W"],
          CameraRays<Real>{cameras.viewpos.as<Real>(), cameras.viewrot.as<Real>(),
                           cameras.focal.as<Real>(), cameras.princpt.as<Real>(),
                           cameras.pixelcoords.as<Real>(), static_cast<Real>(volradius), check["H"],
                           check["W"], raypos.as<Real>(), raydir.as<Real>(), tminmax.as<Real>()});
    });
  });
}

void compute_morton(const Context& context, const Array& primpos, const MutableArray& code) {
  Checks check("compute_morton", context);
  check.array("primpos", primpos, Dtype::Float32, "N K 3");
  check.array("code", code, Dtype::Int32, "N K");
  on_backend(context, [&](auto& backend) {
    for_each(backend, code.shape.count(), MortonCodes{primpos.as<float>(), code.as<int32_t>()});
  });
}

void build_tree(const Context& context, const Array& sortedcode, const MutableArray& nodechildren,
                const MutableArray& nodeparent) {
  Checks check("build_tree", context);
  check.array("sortedcode", sortedcode, Dtype::Int32, "N K");
  bind_nodes(check, "sortedcode");
  check.array("nodechildren", nodechildren, Dtype::Int32, "N nodes 2");
  check.array("nodeparent", nodeparent, Dtype::Int32, "N nodes");
  on_backend(context, [&](auto& backend) {
    for_each(backend, nodeparent.shape.count(),
             LinkTree{sortedcode.as<uint32_t>(), static_cast<int32_t>(check["K"]),
                      nodechildren.as<int32_t>(), nodeparent.as<int32_t>()});
  });
}

void compute_aabb(const Context& context, const Array& primpos, const Array& primrot,
                  const Array& primscale, const Array& sortedobjid, const Array& nodechildren,
                  const Array& nodeparent, const MutableArray& nodeaabb) {
  Checks check("compute_aabb", context);
  check.array("primpos", primpos, Dtype::Float32, "N K 3");
  check.array("primrot", primrot, Dtype::Float32, "N K 3 3");
  check.array("primscale", primscale, Dtype::Float32, "N K 3");
  check.array("sortedobjid", sortedobjid, Dtype::Int32, "N K");
  bind_nodes(check, "primpos");
  check.array("nodechildren", nodechildren, Dtype::Int32, "N nodes 2");
  check.array("nodeparent", nodeparent, Dtype::Int32, "N nodes");
  check.array("nodeaabb", nodeaabb, Dtype::Float32, "N nodes 2 3");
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

}  // namespace backlit::mvp
