#include "backlit/volumes.h"
#include "hostile.h"

namespace backlit {
namespace {

TEST_F(Hostile, VolumesAreMarched) {
  repeat([&] {
    const int boxes = pick(0, 40);
    const int sets = pick(1, 2);
    MarchInputs inputs;
    inputs.origins = reals({2, 5, 9, 3}, -2, 2);
    inputs.directions = reals({2, 5, 9, 3});
    if (pick(0, 1) == 0) inputs.ranges = reals({2, 5, 9, 2}, -2, 4);
    inputs.positions = reals({sets, boxes, 3});
    inputs.rotations = reals({sets, boxes, 3, 3});
    inputs.scales = reals({sets, boxes, 3}, 0.2F, 1);
    inputs.templates = reals({sets, boxes, pick(2, 3), 2, 3, 4}, 0, 1);
    if (pick(0, 1) == 0) inputs.warps = reals({sets, boxes, 2, 2, 2, 3});
    const MarchOptions options{
        .step = 0.1, .tmax = 4, .accumulation = static_cast<Accumulation>(pick(0, 2))};

    const MarchOutputs outputs{.rgba = output({2, 5, 9, 4}),
                               .depth = output({2, 5, 9}),
                               .stops = output({2, 5, 9, 2}, Dtype::Int32),
                               .saturation = output({2, 5, 9, 4}),
                               .built_bvh = output({sets, boxes, 16}, Dtype::Int32)};
    march_volumes(context, inputs, options, outputs);
    march_volumes_backward(
        context, inputs, options, outputs, reals({2, 5, 9, 4}), reals({2, 5, 9}),
        {gradient_of(inputs.origins), gradient_of(inputs.directions), gradient_of(inputs.ranges),
         gradient_of(inputs.positions), gradient_of(inputs.rotations), gradient_of(inputs.scales),
         gradient_of(inputs.templates), gradient_of(inputs.warps)});
  });
}

}  // namespace
}  // namespace backlit
