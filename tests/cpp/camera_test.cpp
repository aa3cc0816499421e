#include <gtest/gtest.h>

#include "camera/model.h"
#include "core/quaternion.h"
#include "harmonics/harmonics.h"

namespace backlit {
namespace {

using camera::Jacobian;
using camera::LensCoefficients;
using camera::Model;

constexpr Vec4<double> kIntrinsics{1.3, 0.9, 0.4, 0.3};
constexpr LensCoefficients<double> kCoefficients{-0.05, 0.02, 0.004, -0.001,
                                                 0.01,  0.1,  -0.02, 0.005};

/// On the axis, either side of where a fisheye's series ends, and far out.
constexpr Vec3<double> kPoints[] = {
    {0, 0, 2}, {1e-7, -2e-7, 2}, {0.12, 0.159, 2}, {0.12, 0.161, 2}, {-0.9, 0.6, 1.1}};

template <int N, class Function>
void expect_gradient(const Vec<double, N>& gradient, const Vec<double, N>& at, Function function) {
  for (int i = 0; i < N; ++i) {
    Vec<double, N> step{};
    step[i] = 1e-6;
    EXPECT_NEAR(gradient[i], (function(at + step) - function(at - step)) / 2e-6, 1e-8) << i;
  }
}

class Lenses : public testing::TestWithParam<Lens> {};

TEST_P(Lenses, TheJacobianIsThatOfThePixel) {
  const Model<double> model(GetParam(), kIntrinsics, kCoefficients);
  for (const Vec3<double>& point : kPoints) {
    EXPECT_TRUE(model.project(point).visible);
    for (int axis = 0; axis < 2; ++axis) {
      expect_gradient(model.project(point).jacobian[axis], point,
                      [&](const Vec3<double>& p) { return model.project(p).pixel[axis]; });
    }
  }
}

TEST_P(Lenses, TheAdjointMatchesFiniteDifferences) {
  const Vec2<double> grad_pixel{0.7, -0.4};
  const Jacobian<double> grad_jacobian{{0.3, -0.8, 0.5}, {0.9, 0.2, -0.6}};
  const auto loss = [&](const Vec3<double>& p, const Vec4<double>& intrinsics,
                        const LensCoefficients<double>& c) {
    const auto [pixel, jacobian, visible] = Model<double>(GetParam(), intrinsics, c).project(p);
    return dot(grad_pixel, pixel) + dot(grad_jacobian.x, jacobian.x) +
           dot(grad_jacobian.y, jacobian.y);
  };
  const Model<double> model(GetParam(), kIntrinsics, kCoefficients);
  for (const Vec3<double>& point : kPoints) {
    const auto grad = model.project_backward(point, grad_pixel, grad_jacobian);
    expect_gradient(grad.point, point, [&](auto p) { return loss(p, kIntrinsics, kCoefficients); });
    expect_gradient(grad.intrinsics, kIntrinsics,
                    [&](auto k) { return loss(point, k, kCoefficients); });
    expect_gradient(grad.lens_coefficients, kCoefficients,
                    [&](auto c) { return loss(point, kIntrinsics, c); });
  }
}

TEST_P(Lenses, SinglePrecisionKeepsItsDigitsNearTheAxis) {
  const Jacobian<float> ones{{1, 1, 1}, {1, 1, 1}};
  const Model<double> exact(GetParam(), kIntrinsics, kCoefficients);
  const Model<float> rounded(GetParam(), cast<float>(kIntrinsics), cast<float>(kCoefficients));
  for (int i = 0; i < 40; ++i) {
    const Vec3<double> point{std::pow(0.7, i), 0, 1};
    const auto want = exact.project_backward(point, {}, {{1, 1, 1}, {1, 1, 1}}).point;
    const auto got = rounded.project_backward(cast<float>(point), {}, ones).point;
    for (int k = 0; k < 3; ++k) EXPECT_NEAR(got[k], want[k], 2e-5);
  }
}

INSTANTIATE_TEST_SUITE_P(Camera, Lenses,
                         testing::Values(Lens::Pinhole, Lens::OpenCv, Lens::Fisheye,
                                         Lens::Orthographic));

TEST(Camera, NothingIsVisibleBeyondTheFirstFold) {
  // The image grows as (1 - r²)(1 - r² / 4): it folds at r = 1, and turns upright again at 2.
  const Model<double> model(Lens::OpenCv, kIntrinsics, {-1.25 / 3, 0.25 / 5});
  EXPECT_TRUE(model.project({0.99, 0, 1}).visible);
  for (const double r : {1.01, 1.9, 2.1, 3.0, 1e3})
    EXPECT_FALSE(model.project({r, 0, 1}).visible) << r;
}

TEST(Harmonics, TheBasisIsOrthonormal) {
  constexpr int kSamples = 20000;
  constexpr int kCount = sh::kCount<sh::kMaxDegree>;
  std::vector<Vec<double, kCount>> products(kCount);
  for (int n = 0; n < kSamples; ++n) {  // A Fibonacci spiral.
    const double z = (2 * n + 1.0) / kSamples - 1;
    const double turn = 2 * std::numbers::pi * std::numbers::phi * n;
    const double r = sqrt(1 - z * z);
    const auto b =
        sh::basis<sh::kMaxDegree>(Vec3<double>{r * std::cos(turn), r * std::sin(turn), z});
    for (int i = 0; i < kCount; ++i) products[i] += (4 * std::numbers::pi / kSamples * b[i]) * b;
  }
  for (int i = 0; i < kCount; ++i) {
    for (int j = 0; j < kCount; ++j) EXPECT_NEAR(products[i][j], i == j ? 1 : 0, 1e-4);
  }
}

TEST(Harmonics, TheAdjointMatchesFiniteDifferences) {
  std::vector<double> features(75);
  for (int i = 0; i < 75; ++i) features[i] = std::sin(i * i);
  const sh::Coefficients<double> coefficients{features.data(), 0, 25, 25};
  const Vec3<double> direction{0.48, -0.6, 0.64};
  const Vec3<double> grad{0.2, -0.5, 0.3};
  expect_gradient(sh::color_backward<4>(coefficients, direction, grad), direction,
                  [&](const Vec3<double>& d) { return dot(grad, sh::color<4>(coefficients, d)); });
}

TEST(Rotation, TheAdjointMatchesFiniteDifferences) {
  const Vec4<double> quat{0.3, -1.2, 0.5, 0.8};
  const Mat3<double> grad{{0.1, 0.7, -0.3}, {-0.9, 0.4, 0.2}, {0.6, -0.5, 0.8}};
  expect_gradient(Rotation<double>(quat).backward(grad), quat, [&](const Vec4<double>& q) {
    const Mat3<double> axes = Rotation<double>(q).axes();
    return dot(grad.x, axes.x) + dot(grad.y, axes.y) + dot(grad.z, axes.z);
  });
}

}  // namespace
}  // namespace backlit
