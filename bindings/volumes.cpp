#include "backlit/volumes.h"

#include "arguments.h"
#include "backlit/mvp.h"

namespace backlit::bindings {
namespace {

MarchInputs inputs_of(const Arguments& a) {
  return {{a["origins"], a["directions"], a["ranges"], a["positions"], a["rotations"], a["scales"],
           a["templates"], a["warps"]},
          a["bvh"]};
}

MarchOptions options_of(const Arguments& a) {
  return {.step = a.real("step"),
          .tmin = a.real("tmin"),
          .tmax = a.real("tmax"),
          .fade_scale = a.real("fade_scale"),
          .fade_exponent = a.real("fade_exponent"),
          .accumulation = a.choice<Accumulation>("accumulation"),
          .min_transmittance = a.real("min_transmittance"),
          .additivity = a.real("additivity"),
          .channels_last = a.flag("channels_last"),
          .inverse_scales = a.flag("inverse_scales"),
          .whole_steps = a.flag("whole_steps"),
          .heap_order = a.flag("heap_order")};
}

MarchOutputs outputs_of(const Arguments& a) {
  return {a["rgba"], a["depth"], a["stops"], a["saturation"], a["built_bvh"]};
}

constexpr EntryPoint kEntryPoints[] = {
    {"march_volumes",
     [](const Context& context, const Arguments& a) {
       march_volumes(context, inputs_of(a), options_of(a), outputs_of(a));
     }},
    {"march_volumes_backward",
     [](const Context& context, const Arguments& a) {
       march_volumes_backward(
           context, inputs_of(a), options_of(a), outputs_of(a), a["grad_rgba"], a["grad_depth"],
           {a["grad_origins"], a["grad_directions"], a["grad_ranges"], a["grad_positions"],
            a["grad_rotations"], a["grad_scales"], a["grad_templates"], a["grad_warps"]});
     }},
    {"volume_visibility",
     [](const Context& context, const Arguments& a) {
       volume_visibility(context, inputs_of(a), options_of(a), a["sums"]);
     }},
    {"volume_bounds",
     [](const Context& context, const Arguments& a) {
       volume_bounds(context, a["positions"], a["rotations"], a["scales"], a["bounds"]);
     }},
    {"compute_raydirs",
     [](const Context& context, const Arguments& a) {
       mvp::compute_raydirs(
           context, {a["viewpos"], a["viewrot"], a["focal"], a["princpt"], a["pixelcoords"]},
           a.real("volradius"), a["raypos"], a["raydir"], a["tminmax"]);
     }},
    {"compute_morton",
     [](const Context& context, const Arguments& a) {
       mvp::compute_morton(context, a["primpos"], a["code"]);
     }},
    {"build_tree",
     [](const Context& context, const Arguments& a) {
       mvp::build_tree(context, a["sortedcode"], a["nodechildren"], a["nodeparent"]);
     }},
    {"compute_aabb",
     [](const Context& context, const Arguments& a) {
       mvp::compute_aabb(context, a["primpos"], a["primrot"], a["primscale"], a["sortedobjid"],
                         a["nodechildren"], a["nodeparent"], a["nodeaabb"]);
     }},
};

const Registration registration(kEntryPoints);

}  // namespace
}  // namespace backlit::bindings
