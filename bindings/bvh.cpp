#include "backlit/bvh.h"

#include "arguments.h"

namespace backlit::bindings {
namespace {

constexpr EntryPoint kEntryPoints[] = {
    {"build_bvh", [](const Context& context,
                     const Arguments& a) { build_bvh(context, a["bounds"], a["nodes"]); }},
    {"refit_bvh",
     [](const Context& context, const Arguments& a) {
       refit_bvh(context, a["bounds"], a["nodes"], a["refitted"]);
     }},
};

const Registration registration(kEntryPoints);

}  // namespace
}  // namespace backlit::bindings
