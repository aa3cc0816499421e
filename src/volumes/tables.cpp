#include "volumes/tables.h"

#include "bvh/bvh.h"

namespace backlit::volumes {
namespace {

/// A node's number within its box is an int32, and along an axis is exact in float32.
constexpr int64_t kMaxNodesPerBox = int64_t{1} << 28;
constexpr int64_t kMaxNodesPerAxis = int64_t{1} << 20;

void validate_grid(const Checks& check, const std::string& name, int64_t nodes) {
  if (nodes == 0 || nodes > kMaxNodesPerBox) {
    check.fail("`" + name + "` must have from 1 to 2^28 voxels in each box, but has " +
               std::to_string(nodes));
  }
}

bool fits_float(double x) { return abs(x) <= std::numeric_limits<float>::max(); }
bool is_number(double x) { return !std::isnan(x); }

}  // namespace

void declare_scene(Table& t, const MarchInputs& inputs, const MarchOptions& options,
                   const MarchGradients& grad) {
  t.option("step", options.step).must_be("positive and finite", [](double x) {
    return x > 0 && fits_float(x);
  });
  t.option("tmin", options.tmin).must_be("a number", is_number);
  t.option("tmax", options.tmax).must_be("a number", is_number);
  t.option("fade_scale", options.fade_scale).must_be("finite", fits_float);
  t.option("fade_exponent", options.fade_exponent).must_be("finite and at least 1", [](double x) {
    return x >= 1 && fits_float(x);
  });
  t.option("accumulation", options.accumulation, {"additive", "multiplicative", "hybrid"});
  t.option("min_transmittance", options.min_transmittance).between(0, 1);
  t.option("additivity", options.additivity).between(0, 1);
  t.option("channels_last", options.channels_last);
  t.option("inverse_scales", options.inverse_scales);
  t.option("whole_steps", options.whole_steps);
  t.option("heap_order", options.heap_order);

  t.input("origins", inputs.origins, kReal, "N H W 3").gradient(grad.origins);
  t.input("directions", inputs.directions, kReal, "N H W 3").gradient(grad.directions);
  t.input("ranges", inputs.ranges, kReal, "N H W 2").optional().gradient(grad.ranges);
  t.input("positions", inputs.positions, kReal, "M=N|1 K 3").gradient(grad.positions);
  t.input("rotations", inputs.rotations, kReal, "M K 3 3").gradient(grad.rotations);
  t.input("scales", inputs.scales, kReal, "M K 3").gradient(grad.scales);
  t.input("templates", inputs.templates, kStored, "M K Dz Dy Dx 4")
      .shape_if("channels_last", false, "M K 4 Dz Dy Dx")
      .gradient(grad.templates);
  t.input("warps", inputs.warps, kReal, "M K Ez Ey Ex 3")
      .shape_if("channels_last", false, "M K 3 Ez Ey Ex")
      .optional()
      .gradient(grad.warps);
  t.input("bvh", inputs.bvh, Dtype::Int32, "M K 16").optional();
  declare_box_count(t);
  for (const char* axis : {"Dz", "Dy", "Dx", "Ez", "Ey", "Ex"}) t.limit(axis, kMaxNodesPerAxis);
}

void validate_scene(const Checks& check, const MarchInputs& inputs) {
  validate_grid(check, "templates", check["Dz"] * check["Dy"] * check["Dx"]);
  if (inputs.warps) validate_grid(check, "warps", check["Ez"] * check["Ey"] * check["Ex"]);
}

void declare_box_count(Table& t) {
  t.size("M * K", t["M"] * t["K"]);
  t.limit("M * K", kBvhMaxPrimitives);
}

}  // namespace backlit::volumes
