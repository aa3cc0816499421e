#include "volumes/checks.h"

#include <sstream>

#include "bvh/bvh.h"

namespace backlit::volumes {
namespace {

/// A node's number within its box is an int32, and along an axis is exact in float32.
constexpr int64_t kMaxNodesPerBox = int64_t{1} << 28;
constexpr int64_t kMaxNodesPerAxis = int64_t{1} << 20;

void check_grid(const Checks& check, const std::string& name,
                const std::array<const char*, 3>& axes) {
  int64_t nodes = 1;
  for (const char* axis : axes) {
    check.at_most(axis, kMaxNodesPerAxis);
    nodes *= check[axis];
  }
  if (nodes == 0 || nodes > kMaxNodesPerBox) {
    check.fail("`" + name + "` must have from 1 to 2^28 voxels in each box, but has " +
               std::to_string(nodes));
  }
}

void check_options(const Checks& check, const MarchOptions& options) {
  const auto require = [&](bool holds, const char* name, const char* expected, double value) {
    if (holds) return;
    std::ostringstream message;
    message << '`' << name << "` must be " << expected << ", but is " << value;
    check.fail(message.str());
  };
  const auto fits = [](double x) { return abs(x) <= std::numeric_limits<float>::max(); };
  const auto is_fraction = [](double x) { return x >= 0 && x <= 1; };

  require(options.step > 0 && fits(options.step), "step", "positive and finite", options.step);
  require(!std::isnan(options.tmin), "tmin", "a number", options.tmin);
  require(!std::isnan(options.tmax), "tmax", "a number", options.tmax);
  require(fits(options.fade_scale), "fade_scale", "finite", options.fade_scale);
  require(options.fade_exponent >= 1 && fits(options.fade_exponent), "fade_exponent",
          "finite and at least 1", options.fade_exponent);
  require(options.accumulation <= Accumulation::Hybrid, "accumulation", "one of the three kinds",
          static_cast<int>(options.accumulation));
  require(is_fraction(options.min_transmittance), "min_transmittance", "from 0 to 1",
          options.min_transmittance);
  require(is_fraction(options.additivity), "additivity", "from 0 to 1", options.additivity);
}

}  // namespace

void check_poses(Checks& check, const Array& positions, const Array& rotations,
                 const Array& scales) {
  check.array("positions", positions, kReal, "M K 3");
  check.array("rotations", rotations, kReal, "M K 3 3");
  check.array("scales", scales, kReal, "M K 3");
  check.bind("M K", check["M"] * check["K"], "positions");
  check.at_most("M K", kBvhMaxPrimitives);
}

void check_inputs(Checks& check, const MarchInputs& inputs, const MarchOptions& options) {
  check.array("origins", inputs.origins, kReal, "N H W 3");
  check.array("directions", inputs.directions, kReal, "N H W 3");
  check.optional("ranges", inputs.ranges, kReal, "N H W 2");
  check.array("positions", inputs.positions, kReal, "N|1 K 3");
  check_poses(check, inputs.positions, inputs.rotations, inputs.scales);
  check.array("templates", inputs.templates, check.stored(),
              options.channels_last ? "M K Dz Dy Dx 4" : "M K 4 Dz Dy Dx");
  check_grid(check, "templates", {"Dz", "Dy", "Dx"});
  if (inputs.warps) {
    check.array("warps", inputs.warps, kReal,
                options.channels_last ? "M K Ez Ey Ex 3" : "M K 3 Ez Ey Ex");
    check_grid(check, "warps", {"Ez", "Ey", "Ex"});
  }
  check.optional("bvh", inputs.bvh, Dtype::Int32, "M K 16");
  check_options(check, options);
}

void check_outputs(Checks& check, const MarchOutputs& outputs) {
  check.array("rgba", outputs.rgba, kReal, "N H W 4");
  check.optional("depth", outputs.depth, kReal, "N H W");
  check.optional("stops", outputs.stops, Dtype::Int32, "N H W 2");
  check.optional("saturation", outputs.saturation, kReal, "N H W 4");
  check.optional("built_bvh", outputs.built_bvh, Dtype::Int32, "M K 16");
}

}  // namespace backlit::volumes
