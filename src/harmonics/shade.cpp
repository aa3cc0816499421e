// The operator that gives each primitive one colour for each view.
#include "harmonics/shade.h"

#include "backlit/ellipsoids.h"
#include "core/operator.h"
#include "core/pointwise.h"

namespace backlit {
namespace {

struct ShadeEllipsoids {
  static constexpr auto kName = "shade_ellipsoids";
  Array directions, features;
  ShadingOptions options;
  MutableArray shaded;
  Array grad_shaded;
  MutableArray grad_directions, grad_features;

  void declare(Table& t) const {
    t.option("degree", options.degree).between(0, sh::kMaxDegree);
    t.option("softplus", options.softplus);
    t.input("directions", directions, kReal, "N P 3").gradient(grad_directions);
    t.input("features", features, kReal, "P 1|4|9|16|25 3").gradient(grad_features);
    t.output("shaded", shaded, kReal, "N P 1 3").gradient(grad_shaded);
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const sh::Shade<Real> work{shading<Real>(check), shaded.as<Real>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const sh::ShadeBackward<Real> work{shading<Real>(check), grad_shaded.as<Real>(),
                                         grad_directions.as<Real>(), grad_features.as<Real>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  template <class Real>
  [[nodiscard]] sh::Shading<Real> shading(const Checks& check) const {
    const auto stored = static_cast<int>(features.shape[1]);
    const int used = min(stored, (options.degree + 1) * (options.degree + 1));
    return {directions.as<Real>(), features.as<Real>(), check["N"], check["P"], stored, used,
            options.softplus};
  }
};

const Registration<ShadeEllipsoids> kRegistration;

}  // namespace

void shade_ellipsoids(const Context& context, const Array& directions, const Array& features,
                      const ShadingOptions& options, const MutableArray& shaded) {
  run_forward(context, ShadeEllipsoids{directions, features, options, shaded});
}

void shade_ellipsoids_backward(const Context& context, const Array& directions,
                               const Array& features, const ShadingOptions& options,
                               const Array& grad_shaded, const MutableArray& grad_directions,
                               const MutableArray& grad_features) {
  run_backward(context,
               ShadeEllipsoids{
                   directions, features, options, {}, grad_shaded, grad_directions, grad_features});
}

}  // namespace backlit
