// Projecting and blending in one call. The front ends chain the two operators themselves.
#include "backlit/gaussians.h"

#include "core/backend.h"

namespace backlit {
namespace {

/// Calls `body(context, splats, new_array)` with the Gaussians projected into scratch memory,
/// after a dry run of the same, so that nothing is allocated for a call that is refused.
template <class Body>
void with_splats(const Context& context, const Gaussians& scene, const Cameras& cameras,
                 const GaussianProjectionOptions& options, const Body& body) {
  const auto run = [&](const Context& each, Backend* backend) {
    const auto new_array = [&](Dtype dtype, int64_t columns) {
      Shape shape{cameras.world_to_camera.shape[0], scene.means.shape[0]};
      if (columns > 1) shape.append(columns);
      const auto bytes = static_cast<int64_t>(shape.count() * size_of(dtype));
      return MutableArray(backend ? backend->scratch<char>(bytes) : nullptr, dtype, shape);
    };
    const Dtype real = scene.means.dtype;
    const SplatArrays<MutableArray> splats{new_array(real, 2), new_array(real, 8),
                                           new_array(real, 1)};
    project_gaussians(each, scene, cameras, options, splats, new_array(Dtype::Int32, 2));
    body(each, SplatArrays<Array>{splats.means2d, splats.splats, splats.depths}, new_array);
  };
  run({.device = context.device, .dry_run = true}, nullptr);
  on_backend(context, [&](Backend& backend) { run(context, &backend); });
}

}  // namespace

void render_gaussians(const Context& context, const Gaussians& scene, const Cameras& cameras,
                      const BlendArrays<Array>& extras, const GaussianOptions& options,
                      const SplatImages<MutableArray>& images,
                      const BlendResiduals<MutableArray>& residuals) {
  with_splats(
      context, scene, cameras, options.projection,
      [&](const Context& each, const SplatArrays<Array>& splats, const auto& /*new_array*/) {
        blend_gaussians(each, splats, extras, options.blend, images, residuals);
      });
}

void render_gaussians_backward(const Context& context, const Gaussians& scene,
                               const Cameras& cameras, const BlendArrays<Array>& extras,
                               const GaussianOptions& options,
                               const BlendResiduals<Array>& residuals,
                               const SplatImages<Array>& grad_images,
                               const GaussianGradients& grad) {
  with_splats(context, scene, cameras, options.projection,
              [&](const Context& each, const SplatArrays<Array>& splats, const auto& new_array) {
                BlendGradients between = grad.blend;
                if (!between.means2d) between.means2d = new_array(scene.means.dtype, 2);
                if (!between.splats) between.splats = new_array(scene.means.dtype, 8);
                blend_gaussians_backward(each, splats, extras, options.blend, residuals,
                                         grad_images, between);
                project_gaussians_backward(each, scene, cameras, options.projection,
                                           {between.means2d, between.splats}, grad.scene,
                                           grad.cameras);
              });
}

}  // namespace backlit
