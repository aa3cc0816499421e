// The operators between the parameters of a fit of volumes and its templates.
#include "train/voxels.h"

#include "core/operator.h"
#include "core/pages.h"
#include "core/pointwise.h"

namespace backlit::train {
namespace {

struct Parameters {
  Array colors, densities;
  double density_scale = 1;

  void declare(Table& t) const {
    t.option("density_scale", density_scale);
    t.input("colors", colors, kReal, "K D D D 3");
    t.input("densities", densities, kReal, "K D D D 1");
  }

  template <class Real>
  [[nodiscard]] Voxels<Real> typed(const Checks& check) const {
    const int64_t count = densities.shape.count();
    if (count > UINT32_MAX) check.fail("there are 2^32 voxels or more");
    return {colors.as<Real>(), densities.as<Real>(), count, static_cast<uint32_t>(check["D"]),
            static_cast<Real>(density_scale)};
  }
};

struct Activate {
  static constexpr auto kName = "activate_voxels";
  Parameters parameters;
  MutableArray templates;

  void declare(Table& t) const {
    parameters.declare(t);
    t.output("templates", templates, kReal, "K D D D 4");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const ActivateVoxels<Real> work{parameters.typed<Real>(check), templates.as<Real>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }
};

struct Gradients {
  static constexpr auto kName = "voxel_gradients";
  Parameters parameters;
  Array arriving;
  double color_smoothness = 0, density_smoothness = 0;
  MutableArray grad_colors, grad_densities;

  void declare(Table& t) const {
    parameters.declare(t);
    t.option("color_smoothness", color_smoothness);
    t.option("density_smoothness", density_smoothness);
    t.input("arriving", arriving, kReal, "K D D D 4");
    t.output("of_colors", grad_colors, kReal, "K D D D 3");
    t.output("of_densities", grad_densities, kReal, "K D D D 1");
  }

  /// Each smoothness weighs the mean absolute difference along each axis.
  void forward(const Context& context, const Checks& check) const {
    const auto pairs = static_cast<double>(
        max<int64_t>(check["K"] * check["D"] * check["D"] * (check["D"] - 1), 1));
    expect_writes(context, {grad_colors, grad_densities});
    with_real(check.real(), [&]<class Real>() {
      const auto color = static_cast<Real>(color_smoothness / (3 * pairs));
      const VoxelGradients<Real> work{
          parameters.typed<Real>(check),
          arriving.as<Real>(),
          {color, color, color, static_cast<Real>(density_smoothness / pairs)},
          grad_colors.as<Real>(),
          grad_densities.as<Real>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }
};

const Registration<Activate, Gradients> kRegistration;

}  // namespace
}  // namespace backlit::train
