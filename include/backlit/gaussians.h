// Gaussian splatting (Kerbl et al. 2023): each Gaussian is flattened onto the screen by linearising
// the camera at its centre (Zwicker et al. 2001), and these are blended in the order of their
// depths.
//
// `render_gaussians` is `project_gaussians` and then `blend_gaussians`. The floating-point arrays
// of a call are all float32 or all float64. Gradients are optional: those that arrive count as zero
// if left out, and those that leave are computed only if given.
#pragma once

#include <limits>

#include "backlit/camera.h"

namespace backlit {

/// P Gaussians. One whose projection is not finite is culled, and gets zero gradients.
template <class A>
struct GaussianArrays {
  A means;      ///< [P, 3]
  A scales;     ///< [P, 3] standard deviations.
  A quats;      ///< [P, 4] as (w, x, y, z), of any length.
  A opacities;  ///< [P]
  /// Optional: [P, D] with D up to 3, or [P, K, 3] harmonics. A leading N gives each view its own.
  A features;
  A covariances;  ///< In place of `scales` and `quats`: [P, 3, 3], of which the upper triangle
                  ///< counts.
};
using Gaussians = GaussianArrays<Array>;

/// What a Gaussian adds to the depth image.
enum class SplatDepth : std::uint8_t { Linear, Inverse };

/// What a splat's `radii` bound.
enum class SplatExtent : std::uint8_t {
  Ellipse,  ///< The pixels that it touches. It is culled if there are none.
  /// A circle of three deviations, as in Inria's rasterizer. Faint, small and off-screen splats are
  /// not culled, so the caller may still move them.
  Circle,
};

struct GaussianProjectionOptions {
  int height = 0, width = 0;
  Lens lens = Lens::Pinhole;
  /// Whether the features are harmonics. The colour is then ½ plus their sum, and at least 0.
  bool harmonics = false;
  int degree = 0;  ///< Those of higher degrees are left out. At most 4.
  double near = 0.01;
  double far = std::numeric_limits<double>::infinity();
  double blur = 0.3;      ///< A variance in square pixels, added in every direction.
  double min_radius = 0;  ///< Splats with no greater radius, in pixels, are culled.
  /// Lowers each opacity by as much as `blur` widens the splat (Yu et al. 2024, "Mip-Splatting").
  bool antialiased = false;
  double min_compensation = 0;  ///< The least factor by which that lowers it.
  SplatDepth depth = SplatDepth::Linear;
  SplatExtent extent = SplatExtent::Ellipse;
};

/// The Gaussians on N screens. All is zero for one that is culled.
template <class A>
struct SplatArrays {
  A means2d;  ///< [N, P, 2] in pixels.
  /// [N, P, 8]: a, s, c and the opacity, three colours, and z or 1 / z. At (x, y) from its centre,
  /// a splat has that opacity times exp(-½ (a² (x - s y)² + c² y²)).
  A splats;
  A depths;  ///< [N, P]: z in the camera's frame.
  A conics;  ///< Optional, [N, P, 3]: the inverse covariances as (xx, xy, yy).
};

/// Also fills `radii`, int32 [N, P, 2]: half the sides of each splat's box, in pixels.
void project_gaussians(const Context& context, const Gaussians& scene, const Cameras& cameras,
                       const GaussianProjectionOptions& options,
                       const SplatArrays<MutableArray>& splats, const MutableArray& radii);

void project_gaussians_backward(const Context& context, const Gaussians& scene,
                                const Cameras& cameras, const GaussianProjectionOptions& options,
                                const SplatArrays<Array>& grad_splats,
                                const GaussianArrays<MutableArray>& grad_scene,
                                const CameraArrays<MutableArray>& grad_cameras);

/// What is blended besides the splats. All is optional.
template <class A>
struct BlendArrays {
  A features;    ///< [P, D] or [N, P, D], in place of the splats' own colours.
  A background;  ///< [N, D]
  A max_depth;   ///< [N, H, W]: splats with a greater z are left out. It gets no gradient.
};

struct BlendOptions {
  int channels = 3;  ///< D: that of `features`, or else up to 3 of the splats' own colours.
  double max_alpha = 0.999;
};

/// Colour and depth are premultiplied by opacity.
template <class A>
struct SplatImages {
  A color;    ///< [N, H, W, D]
  A opacity;  ///< [N, H, W]
  A depth;    ///< Optional, [N, H, W].
};

/// The int32 words that blending keeps for its adjoint.
std::int64_t blend_state_size(std::int64_t views, std::int64_t count, std::int64_t height,
                              std::int64_t width);

/// What the adjoint of blending needs. Leave both out if there will be none.
template <class A>
struct BlendResiduals {
  A transmittance;  ///< [N, H, W]
  A state;          ///< int32 [blend_state_size(N, P, H, W)], opaque.
};

struct BlendGradients {
  MutableArray means2d, splats, features, background;
  /// [N, P, 2]: like that of `means2d`, but the sum of each pixel's absolute part (Ye et al. 2024,
  /// "AbsGS").
  MutableArray absolute;
};

void blend_gaussians(const Context& context, const SplatArrays<Array>& splats,
                     const BlendArrays<Array>& extras, const BlendOptions& options,
                     const SplatImages<MutableArray>& images,
                     const BlendResiduals<MutableArray>& residuals);

void blend_gaussians_backward(const Context& context, const SplatArrays<Array>& splats,
                              const BlendArrays<Array>& extras, const BlendOptions& options,
                              const BlendResiduals<Array>& residuals,
                              const SplatImages<Array>& grad_images, const BlendGradients& grad);

struct GaussianOptions {
  GaussianProjectionOptions projection;
  BlendOptions blend;
};

/// Both steps, with the splats in scratch memory.
void render_gaussians(const Context& context, const Gaussians& scene, const Cameras& cameras,
                      const BlendArrays<Array>& extras, const GaussianOptions& options,
                      const SplatImages<MutableArray>& images,
                      const BlendResiduals<MutableArray>& residuals = {});

struct GaussianGradients {
  GaussianArrays<MutableArray> scene;
  CameraArrays<MutableArray> cameras;
  BlendGradients blend;  ///< Its `means2d` and `absolute` are what densification goes by.
};

void render_gaussians_backward(const Context& context, const Gaussians& scene,
                               const Cameras& cameras, const BlendArrays<Array>& extras,
                               const GaussianOptions& options,
                               const BlendResiduals<Array>& residuals,
                               const SplatImages<Array>& grad_images,
                               const GaussianGradients& grad);

}  // namespace backlit
