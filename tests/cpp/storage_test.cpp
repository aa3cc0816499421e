#include "core/storage.h"

#include <gtest/gtest.h>

namespace backlit {
namespace {

/// A 16-bit format, and its values as IEEE 754 defines them.
struct Format {
  const char* name;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);
  int fraction_bits;

  [[nodiscard]] int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  /// For a positive pattern. That of infinity gives the next power of two.
  [[nodiscard]] double value(int bits) const {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits);
    const int significand = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  }
};

void PrintTo(const Format& format, std::ostream* out) { *out << format.name; }

class HalfPrecision : public testing::TestWithParam<Format> {};

TEST_P(HalfPrecision, ConvertsEveryFiniteValueExactly) {
  const Format& format = GetParam();
  for (int bits = 0; bits < format.infinity(); ++bits) {
    const auto value = static_cast<float>(format.value(bits));
    ASSERT_EQ(format.widen(bits), value);
    ASSERT_EQ(format.widen(bits | 0x8000), -value);
    ASSERT_EQ(format.narrow(value), bits);
    ASSERT_EQ(format.narrow(-value), bits | 0x8000);
  }
}

TEST_P(HalfPrecision, RoundsToNearestAndTiesToEven) {
  const Format& format = GetParam();
  for (int bits = 0; bits < format.infinity(); ++bits) {
    const auto tie = static_cast<float>((format.value(bits) + format.value(bits + 1)) / 2);
    ASSERT_EQ(format.narrow(std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(format.narrow(tie), bits + bits % 2);
    ASSERT_EQ(format.narrow(std::nextafter(tie, kInfinity<float>)), bits + 1);
  }
}

TEST_P(HalfPrecision, KeepsInfinityAndNan) {
  const Format& format = GetParam();
  EXPECT_EQ(format.widen(format.narrow(-kInfinity<float>)), -kInfinity<float>);
  for (const uint32_t nan : {0x7f800001U, 0x7fc00000U, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(format.widen(format.narrow(bit_cast<float>(nan)))));
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, HalfPrecision,
                         testing::Values(Format{"float16", from_float16, to_float16, 10},
                                         Format{"bfloat16", from_bfloat16, to_bfloat16, 7}));

}  // namespace
}  // namespace backlit
