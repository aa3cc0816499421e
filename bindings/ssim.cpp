#include "backlit/ssim.h"

#include "arguments.h"

namespace backlit::bindings {
namespace {

constexpr EntryPoint kEntryPoints[] = {
    {"ssim",
     [](const Context& context, const Arguments& a) {
       ssim(context, a["image"], a["reference"], a["similarity"], a["slopes"]);
     }},
    {"ssim_backward",
     [](const Context& context, const Arguments& a) {
       ssim_backward(context, a["image"], a["reference"], a["slopes"], a["grad_similarity"],
                     a["grad_image"], a["grad_reference"]);
     }},
};

const Registration registration(kEntryPoints);

}  // namespace
}  // namespace backlit::bindings
