// The checks of shading.
#include "harmonics/shade.h"

#include "backlit/ellipsoids.h"
#include "core/checks.h"
#include "core/pointwise.h"

namespace backlit {
namespace {

Checks check_shading(const Context& context, const Array& directions, const Array& features,
                     const ShadingOptions& options) {
  Checks check("shade_ellipsoids", context);
  check.array("directions", directions, kReal, "N P 3");
  check.array("features", features, kReal, "P 1|4|9|16|25 3");
  if (options.degree < 0 || options.degree > sh::kMaxDegree) {
    check.fail("`degree` must be from 0 to 4, but is " + std::to_string(options.degree));
  }
  return check;
}

template <class Real>
sh::Shading<Real> shading(const Array& directions, const Array& features,
                          const ShadingOptions& options) {
  const auto stored = static_cast<int>(features.shape[1]);
  return {directions.as<Real>(),
          features.as<Real>(),
          directions.shape[0],
          directions.shape[1],
          stored,
          min(stored, (options.degree + 1) * (options.degree + 1)),
          options.softplus};
}

}  // namespace

void shade_ellipsoids(const Context& context, const Array& directions, const Array& features,
                      const ShadingOptions& options, const MutableArray& shaded) {
  Checks check = check_shading(context, directions, features, options);
  check.array("shaded", shaded, kReal, "N P 1 3");
  with_real(check.real(), [&]<class Real>() {
    const sh::Shade<Real> work{shading<Real>(directions, features, options), shaded.as<Real>()};
    on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
  });
}

void shade_ellipsoids_backward(const Context& context, const Array& directions,
                               const Array& features, const ShadingOptions& options,
                               const Array& grad_shaded, const MutableArray& grad_directions,
                               const MutableArray& grad_features) {
  Checks check = check_shading(context, directions, features, options);
  check.array("grad_shaded", grad_shaded, kReal, "N P 1 3");
  check.gradient("grad_directions", grad_directions, directions);
  check.gradient("grad_features", grad_features, features);
  with_real(check.real(), [&]<class Real>() {
    const sh::ShadeBackward<Real> work{shading<Real>(directions, features, options),
                                       grad_shaded.as<Real>(), grad_directions.as<Real>(),
                                       grad_features.as<Real>()};
    on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
  });
}

}  // namespace backlit
