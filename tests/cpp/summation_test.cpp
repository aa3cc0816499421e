#include "core/summation.h"

#include <gtest/gtest.h>

#include <random>

#include "core/parallel.h"
#include "core/storage.h"

namespace backlit {
namespace {

template <class Real>
struct Term {
  int64_t destination;
  Real value;
};

template <class Real>
void sum_into(const MutableArray& sums, const std::vector<Term<Real>>& terms,
              const Context& context) {
  Cpu cpu(context);
  Accumulator<Real> accumulator;
  Summation<Real> summation(cpu, std::ssize(terms));
  summation.into(sums, accumulator);
  summation.run([&] {
    parallel_for(cpu, std::ssize(terms), 16, [&](int64_t begin, int64_t end) {
      const Accumulator<Real> mine = accumulator.for_this_thread();
      for (int64_t i = begin; i < end; ++i) mine.add(terms[i].destination, terms[i].value);
    });
  });
}

template <class Real>
std::vector<Real> sums_of(const std::vector<Term<Real>>& terms, int64_t destinations,
                          const Context& context) {
  std::vector<Real> sums(destinations, Real(123));
  sum_into({sums.data(), {destinations}}, terms, context);
  return sums;
}

template <class Real>
class Sums : public testing::Test {
 protected:
  /// Destination d gets terms of about 1000^(d - 4).
  Sums() {
    std::uniform_real_distribution<double> mantissa(-1, 2);
    for (int i = 0; i < 4000; ++i) {
      terms.push_back({i % 8, static_cast<Real>(mantissa(random) * std::pow(1e3, i % 8 - 4))});
    }
  }

  std::mt19937 random{1};
  std::vector<Term<Real>> terms;
};

using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Sums, Reals);

TYPED_TEST(Sums, AreAccurateAtEveryMagnitudeInEveryMode) {
  std::array<long double, 8> exact{};
  for (const auto& [destination, value] : this->terms) exact[destination] += value;

  // Few destinations get an array per thread, and many get atomics.
  for (const int64_t destinations : {8, 100'000}) {
    for (const bool deterministic : {false, true}) {
      const auto sums =
          sums_of(this->terms, destinations, {.threads = 3, .deterministic = deterministic});
      const double tolerance =
          std::numeric_limits<TypeParam>::epsilon() * (deterministic ? 2 : 500);
      for (int d = 0; d < 8; ++d) EXPECT_NEAR(sums[d] / exact[d], 1, tolerance);
      EXPECT_EQ(std::ranges::count(sums, 0), destinations - 8);
    }
  }
}

TYPED_TEST(Sums, WhenDeterministicDependOnNeitherOrderNorThreads) {
  const auto first = sums_of(this->terms, 8, {.threads = 1, .deterministic = true});
  std::ranges::shuffle(this->terms, this->random);
  EXPECT_EQ(sums_of(this->terms, 8, {.threads = 4, .deterministic = true}), first);
}

TYPED_TEST(Sums, WhenDeterministicKeepANonFiniteTermToItsOwnDestination) {
  const auto clean = sums_of(this->terms, 8, {.deterministic = true});
  this->terms.push_back({0, kInfinity<TypeParam>});
  this->terms.push_back({1, std::numeric_limits<TypeParam>::quiet_NaN()});
  const auto sums = sums_of(this->terms, 8, {.deterministic = true});
  EXPECT_FALSE(is_finite(sums[0]));
  EXPECT_TRUE(std::isnan(sums[1]));
  EXPECT_TRUE(std::equal(sums.begin() + 2, sums.end(), clean.begin() + 2));
}

TEST(HalfPrecisionSums, AreFormedInFloat32) {
  // Formed in 16 bits, the sum would stop growing at 2048.
  uint16_t bits = 0xffff;
  sum_into({&bits, Dtype::Float16, {1}}, std::vector<Term<float>>(4096, {0, 1}), {});
  EXPECT_EQ(from_float16(bits), 4096);
}

}  // namespace
}  // namespace backlit
