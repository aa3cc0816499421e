#include "backlit/gaussians.h"
#include "hostile.h"

namespace backlit {
namespace {

class HostileGaussians : public Hostile {
 protected:
  static constexpr int kViews = 2, kHeight = 11, kWidth = 37;

  /// Cameras that mostly look along z at the origin.
  Array poses() {
    const Array noise = reals({kViews, 4, 4}, -0.1F, 0.1F);
    auto* const numbers = const_cast<float*>(noise.as<float>());
    for (int view = 0; view < kViews; ++view) {
      for (const int i : {0, 5, 10, 11}) numbers[16 * view + i] += 1;
    }
    return noise;
  }
};

TEST_F(HostileGaussians, AreRendered) {
  repeat([&] {
    const int count = pick(0, 80);
    const int channels = pick(0, 1) == 0 ? 3 : pick(0, 11);
    GaussianOptions options{{.height = kHeight,
                             .width = kWidth,
                             .lens = static_cast<Lens>(pick(0, 3)),
                             .harmonics = channels == 3,
                             .degree = pick(0, 4),
                             .antialiased = pick(0, 1) == 0},
                            {.channels = channels}};
    Gaussians scene{.means = reals({count, 3}), .opacities = reals({count}, 0, 1.2F)};
    if (pick(0, 3) == 0) {
      scene.covariances = reals({count, 3, 3}, -0.01F, 0.1F);
    } else {
      scene.scales = reals({count, 3}, 0, 0.3F);
      scene.quats = reals({count, 4});
    }
    BlendArrays<Array> extras{.background = reals({kViews, channels})};
    if (pick(0, 2) == 0) extras.max_depth = reals({kViews, kHeight, kWidth}, 0, 2);
    if (channels > 3) extras.features = reals({count, channels});
    else if (channels == 3) scene.features = reals({count, 25, 3});
    else scene.features = reals({kViews, count, channels});
    const Lens lens = options.projection.lens;
    const Cameras cameras{
        poses(), reals({kViews, 4}, 5, 15),
        lens == Lens::OpenCv || lens == Lens::Fisheye ? reals({kViews, 4}, -0.1F, 0.1F) : Array()};

    const Shape image{kViews, kHeight, kWidth};
    const SplatImages<MutableArray> images{output({kViews, kHeight, kWidth, channels}),
                                           output(image), output(image)};
    const BlendResiduals<MutableArray> residuals{
        output(image), blank({blend_state_size(kViews, count, kHeight, kWidth)}, Dtype::Int32)};
    render_gaussians(context, scene, cameras, extras, options, images, residuals);
    render_gaussians_backward(
        context, scene, cameras, extras, options, {residuals.transmittance, residuals.state},
        {reals(images.color.shape), reals(image), reals(image)},
        {{gradient_of(scene.means), gradient_of(scene.scales), gradient_of(scene.quats),
          gradient_of(scene.opacities), gradient_of(scene.features),
          gradient_of(scene.covariances)},
         {gradient_of(cameras.world_to_camera), gradient_of(cameras.intrinsics),
          gradient_of(cameras.lens_coefficients)},
         {.features = gradient_of(extras.features),
          .background = gradient_of(extras.background),
          .absolute = output({kViews, count, 2})}});
  });
}

TEST(Gaussians, OneOnTheAxisHasItsClosedForm) {
  // A deviation of 0.1 at depth 2 is one pixel, and the centre falls on pixel (1, 1).
  const float mean[]{0, 0, 2}, scale[]{0.1F, 0.1F, 0.1F}, quat[]{1, 0, 0, 0};
  const float opacity[]{0.5F}, color[]{0.8F};
  const float pose[]{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  const float intrinsics[]{20, 20, 1.5F, 1.5F};
  const Gaussians scene{
      {mean, {1, 3}}, {scale, {1, 3}}, {quat, {1, 4}}, {opacity, {1}}, {color, {1, 1}}};
  const Cameras cameras{{pose, {1, 4, 4}}, {intrinsics, {1, 4}}};
  const GaussianOptions options{{.height = 3, .width = 3, .blur = 0}, {.channels = 1}};

  float image[9], alpha[9], transmittance[9];
  std::vector<std::int32_t> state(blend_state_size(1, 1, 3, 3));
  const BlendResiduals<MutableArray> residuals{{transmittance, {1, 3, 3}},
                                               {state.data(), {std::ssize(state)}}};
  render_gaussians({}, scene, cameras, {}, options, {{image, {1, 3, 3, 1}}, {alpha, {1, 3, 3}}},
                   residuals);
  EXPECT_NEAR(image[4], 0.4F, 1e-6F);
  EXPECT_NEAR(alpha[5], 0.5F * std::exp(-0.5F), 1e-6F);

  const float grad_alpha[9]{0, 0, 0, 0, 0, 1};
  float grad_mean[3];
  render_gaussians_backward(
      {}, scene, cameras, {}, options, {residuals.transmittance, residuals.state},
      {.opacity = {grad_alpha, {1, 3, 3}}}, {.scene = {.means = {grad_mean, {1, 3}}}});
  EXPECT_NEAR(grad_mean[0], 10 * alpha[5], 1e-5F);
  EXPECT_NEAR(grad_mean[1], 0, 1e-5F);
}

}  // namespace
}  // namespace backlit
