#include "core/checks.h"

#include <gtest/gtest.h>

namespace backlit {
namespace {

Array floats(const Shape& shape) { return {nullptr, Dtype::Float32, shape}; }

template <class Body>
std::string complaint_of(const Body& body) {
  try {
    body();
  } catch (const ArgumentError& error) {
    return error.what();
  }
  return "no complaint";
}

class ChecksTest : public testing::Test {
 protected:
  ChecksTest() { check.array("first", floats({2, 5, 3}), kReal, "N V 3"); }

  std::string complaint(const Array& second, std::string_view pattern, Dtypes dtypes = kReal) {
    return complaint_of([&] { check.array("second", second, dtypes, pattern); });
  }

  Checks check{"paint", {}};
};

TEST_F(ChecksTest, BindsSizesWhereTheyFirstAppear) {
  check.array("second", floats({1, 5, 7}), kReal, "N|1 V C");
  EXPECT_EQ(check["N"], 2);
  EXPECT_EQ(check["C"], 7);
}

TEST_F(ChecksTest, SaysWhereAnExpectedSizeCameFrom) {
  EXPECT_EQ(complaint(floats({3, 4}), "N|1 C"),
            "paint: `second` must have shape [N or 1, C] where N = 2 from `first`, "
            "but has shape [3, 4]");
}

TEST_F(ChecksTest, RefusesWrongRanksNegativeSizesAndMissingArrays) {
  EXPECT_TRUE(complaint(floats({4}), "K 4").ends_with("but has shape [4]"));
  EXPECT_TRUE(complaint(floats({-1, 4}), "K 4").ends_with("but has shape [-1, 4]"));
  EXPECT_EQ(complaint({}, "L 4"), "paint: `second` is required, with shape [L, 4]");
}

TEST_F(ChecksTest, MatchesLeadingAxesByShapeRatherThanByCount) {
  check.array("origins", floats({4, 6, 3}), kReal, "... 3");
  EXPECT_EQ(check["..."], 24);
  EXPECT_EQ(complaint(floats({4, 6}), "..."), "no complaint");
  EXPECT_TRUE(complaint(floats({6, 4}), "...").ends_with("but has shape [6, 4]"));
}

TEST_F(ChecksTest, HoldsTheCallToOnePrecision) {
  EXPECT_EQ(complaint({nullptr, Dtype::Float64, {2}}, "N"),
            "paint: `second` must be float32, to go with `first`, but is float64");
  EXPECT_EQ(complaint({nullptr, Dtype::BFloat16, {2}}, "N", check.stored()), "no complaint");
}

TEST_F(ChecksTest, RefusesASizePastItsLimit) {
  EXPECT_NO_THROW(check.at_most("V", 5));
  EXPECT_EQ(complaint_of([&] { check.at_most("V", 4); }),
            "paint: `first` has V = 5, but the limit is 4");
}

TEST_F(ChecksTest, WantsAGradientToBeLikeItsValue) {
  EXPECT_EQ(complaint_of([&] { check.gradient("grad_x", floats({2}), floats({3})); }),
            "paint: `grad_x` must be float32 [3], but is float32 [2]");
}

TEST(Checks, WantsAlignmentOnlyOnCuda) {
  alignas(16) const std::array<float, 2> data{};
  const Array offset(&data[1], {1});
  EXPECT_NO_THROW(Checks("paint", {}).array("x", offset, kReal, "1"));
  EXPECT_THROW(Checks("paint", {.device = Device::Cuda}).array("x", offset, kReal, "1"),
               ArgumentError);
}

}  // namespace
}  // namespace backlit
