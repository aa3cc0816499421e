#include <gtest/gtest.h>

#include "core/operator.h"
#include "core/scalar.h"

namespace backlit {
namespace {

MutableArray floats(const Shape& shape) { return {nullptr, Dtype::Float32, shape}; }

enum class Brush : uint8_t { Round, Flat };

/// A call that passes its checks, for each test to spoil.
struct Paint {
  static constexpr auto kName = "paint";
  Array points = floats({2, 5, 3}), colors = floats({5, 4}), rays, lengths;
  int width = 20;
  Brush brush = Brush::Round;
  MutableArray canvas = floats({2, 20, 4}), tiles = {nullptr, Dtype::Int32, {2, 3}};
  Array grad_canvas = floats({2, 20, 4});
  MutableArray grad_points;

  void declare(Table& t) const {
    t.option("width", width).between(1, 64).binds("W");
    t.option("brush", brush, {"round", "flat"});
    t.input("points", points, kReal, "N V 3").gradient(grad_points);
    t.input("colors", colors, kStored, "N|1 V C=3|4 or V C=3|4");
    t.input("rays", rays, kReal, "... 3").shape_if("brush", Brush::Flat, "... 2").optional();
    t.input("lengths", lengths, kReal, "...").required_with("rays");
    t.limit("V", 5);
    t.size("T", divide_up(t["W"], 8));
    t.output("canvas", canvas, kReal, "N W C").gradient(grad_canvas);
    t.residual("tiles", tiles, Dtype::Int32, "N T");
  }

  void forward(const Context& /*context*/, const Checks& /*check*/) const {}
  void backward(const Context& /*context*/, const Checks& /*check*/) const {}
};

std::string complaint(Paint call, Pass pass = Pass::Forward, const Context& context = {}) try {
  Operator::of<Paint>().run(context, pass, &call);
  return "no complaint";
} catch (const ArgumentError& error) {
  return error.what();
}

TEST(Checks, BindsSizesWhereTheyFirstAppearAndShapesTheOutputs) {
  Paint call{.colors = floats({1, 5, 3}), .rays = floats({4, 6, 3}), .lengths = floats({4, 6})};
  const Table& table = Operator::of<Paint>().table;
  const Checks check(table, Pass::Forward, &call, {});
  EXPECT_EQ(check["N"], 2);
  EXPECT_EQ(check["..."], 24);
  EXPECT_EQ(check.expected(table.arrays[table.find_array("canvas")]).shape, (Shape{2, 20, 3}));
  EXPECT_EQ(check.expected(table.arrays[table.find_array("tiles")]).shape, (Shape{2, 3}));
}

TEST(Checks, SaysWhereAnExpectedSizeCameFrom) {
  EXPECT_EQ(complaint({}), "no complaint");
  EXPECT_EQ(complaint({.colors = floats({3, 5, 4})}),
            "paint: `colors` must have shape [N or 1, V, C = 3 or 4] where N = 2 from `points`, "
            "V = 5 from `points`, but has shape [3, 5, 4]");
  EXPECT_EQ(complaint({.width = 25, .canvas = floats({2, 25, 4})}),
            "paint: `tiles` must have shape [N, T] where N = 2 from `points`, T = 4 from `width`, "
            "but has shape [2, 3]");
}

TEST(Checks, RefusesWrongRanksNegativeSizesAndMissingArrays) {
  EXPECT_TRUE(complaint({.colors = floats({4})}).find("] or [V, C") != std::string::npos);
  EXPECT_TRUE(complaint({.colors = floats({5, 2})}).ends_with("but has shape [5, 2]"));
  EXPECT_TRUE(complaint({.points = floats({-1, 5, 3})}).ends_with("but has shape [-1, 5, 3]"));
  EXPECT_EQ(complaint({.points = {}}), "paint: `points` is required, with shape [N, V, 3]");
  EXPECT_TRUE(complaint({.rays = floats({3})}).starts_with("paint: `rays` needs `lengths`"));
}

TEST(Checks, MatchesLeadingAxesByShapeRatherThanByCount) {
  EXPECT_TRUE(complaint({.rays = floats({4, 6, 3}), .lengths = floats({6, 4})})
                  .ends_with("... = [4, 6] from `rays`, but has shape [6, 4]"));
}

TEST(Checks, LetsAModePickAShape) {
  Paint call{.rays = floats({7, 2}), .lengths = floats({7})};
  EXPECT_TRUE(complaint(call).starts_with("paint: `rays` must have shape [..., 3]"));
  call.brush = Brush::Flat;
  EXPECT_EQ(complaint(call), "no complaint");
}

TEST(Checks, HoldsTheCallToOnePrecision) {
  EXPECT_EQ(complaint({.canvas = {nullptr, Dtype::Float64, {2, 20, 4}}}),
            "paint: `canvas` must be float32, to go with `points`, but is float64");
  EXPECT_EQ(complaint({.colors = {nullptr, Dtype::BFloat16, {5, 4}}}), "no complaint");
}

TEST(Checks, RefusesASizeOrAnOptionPastItsLimit) {
  EXPECT_EQ(complaint({.points = floats({2, 6, 3}), .colors = floats({6, 4})}),
            "paint: `points` has V = 6, but the limit is 5");
  EXPECT_EQ(complaint({.width = 65}), "paint: `width` must be from 1 to 64, but is 65");
  EXPECT_EQ(complaint({.brush = bit_cast<Brush>(uint8_t{2})}),
            "paint: `brush` must be from 0 to 1, but is 2");
}

TEST(Checks, WantsWhatTheAdjointReadsAndGradientsLikeTheirValues) {
  EXPECT_EQ(complaint({.tiles = {}}), "no complaint");
  EXPECT_EQ(complaint({.canvas = {}}, Pass::Backward), "no complaint");
  EXPECT_TRUE(complaint({.tiles = {}}, Pass::Backward).starts_with("paint_backward: `tiles` is"));
  EXPECT_TRUE(complaint({.grad_canvas = {}}, Pass::Backward)
                  .starts_with("paint_backward: `grad_canvas` is"));
  EXPECT_EQ(complaint({.grad_points = floats({2})}, Pass::Backward),
            "paint_backward: `grad_points` must be float32 [2, 5, 3], but is float32 [2]");
}

TEST(Checks, WantsAlignmentOnlyOnCuda) {
  alignas(16) const std::array<float, 21> data{};
  const Paint call{.colors = {&data[1], {5, 4}}};
  EXPECT_EQ(complaint(call), "no complaint");
  EXPECT_EQ(complaint(call, Pass::Forward, {.device = Device::Cuda}),
            "paint: `colors` must be aligned to 16 bytes on a CUDA device");
}

}  // namespace
}  // namespace backlit
