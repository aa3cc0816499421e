// The operator that projects Gaussians.
#include "camera/tables.h"
#include "core/operator.h"
#include "core/pages.h"
#include "gaussians/project/project_backward.h"

namespace backlit {
namespace gaussians {
namespace {

struct ProjectGaussians {
  static constexpr auto kName = "project_gaussians";
  Gaussians scene;
  Cameras cameras;
  GaussianProjectionOptions options;
  SplatArrays<MutableArray> out;
  MutableArray radii;
  SplatArrays<Array> arriving;
  GaussianArrays<MutableArray> grad;
  CameraArrays<MutableArray> grad_cameras;

  void declare(Table& t) const {
    const auto is_number = [](double x) { return x == x; };
    const auto is_size = [](double x) { return x >= 0 && is_finite(x); };
    t.operation = "render_gaussians";
    t.option("height", options.height).between(0, kMaxScreenSize);
    t.option("width", options.width).between(0, kMaxScreenSize);
    t.option("harmonics", options.harmonics);
    t.option("degree", options.degree).between(0, sh::kMaxDegree);
    t.option("near", options.near).must_be("a number", is_number);
    t.option("far", options.far).must_be("a number", is_number);
    t.option("blur", options.blur).must_be("finite and not negative", is_size);
    t.option("min_radius", options.min_radius).must_be("a number", is_number);
    t.option("antialiased", options.antialiased);
    t.option("min_compensation", options.min_compensation).between(0, 1);
    t.option("depth", options.depth, {"linear", "inverse"});
    t.option("extent", options.extent, {"ellipse", "circle"});

    t.input("means", scene.means, kReal, "P 3").gradient(grad.means);
    t.input("covariances", scene.covariances, kReal, "P 3 3").optional().gradient(grad.covariances);
    t.input("scales", scene.scales, kReal, "P 3")
        .required_without("covariances")
        .gradient(grad.scales);
    t.input("quats", scene.quats, kReal, "P 4")
        .required_without("covariances")
        .gradient(grad.quats);
    t.input("opacities", scene.opacities, kReal, "P").gradient(grad.opacities);
    camera::declare_cameras(t, cameras, options.lens, grad_cameras);
    t.input("features", scene.features, kReal, "P D=0|1|2|3 or N P D=0|1|2|3")
        .shape_if("harmonics", true, "P K 3 or N P K 3")
        .optional()
        .gradient(grad.features);
    t.size("splats", t["N"] * t["P"]);
    t.limit("splats", kMaxSplats);

    t.output("means2d", out.means2d, kReal, "N P 2").gradient(arriving.means2d);
    t.output("splats", out.splats, kReal, "N P 8").gradient(arriving.splats);
    t.output("depths", out.depths, kReal, "N P").gradient(arriving.depths);
    t.output("conics", out.conics, kReal, "N P 3").optional().gradient(arriving.conics);
    t.output("radii", radii, Dtype::Int32, "N P 2");
  }

  [[nodiscard]] int used_harmonics() const { return (options.degree + 1) * (options.degree + 1); }

  void validate(const Checks& check) const {
    camera::validate_cameras(check, cameras, options.lens);
    if (cameras.jitter || grad_cameras.jitter) check.fail("`jitter` applies to rays only");
    if (!options.harmonics) return;
    if (!scene.features) check.fail("`features` must be given with a `degree`");
    check.at_most("K", 1 << 16);
    if (check["K"] < used_harmonics()) {
      check.fail("`features` must have at least " + std::to_string(used_harmonics()) +
                 " coefficients for `degree` " + std::to_string(options.degree) + ", but has " +
                 std::to_string(check["K"]));
    }
  }

  void forward(const Context& context, const Checks& check) const {
    expect_writes(context, {out.means2d, out.splats, out.depths, out.conics, radii});
    with_real(check.real(), [&]<class Real>() {
      const Project<Real> project{scene_of<Real>(check), pointers<Real>(out), radii.as<int32_t>()};
      on_backend(context, [&](auto& backend) { schedule(backend, project); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    expect_writes(context, {grad.means, grad.scales, grad.quats, grad.features});
    with_real(check.real(), [&]<class Real>() {
      const ProjectBackward<Real> adjoint{scene_of<Real>(check), pointers<const Real>(arriving),
                                          pointers<Real>(grad)};
      const auto store = camera::StoreGradients<Real>::of(grad_cameras, adjoint.scene.cameras);
      on_backend(context, [&](auto& backend) {
        if (check["N"] == 0 && grad.features) {
          backend.fill_bytes(grad.features.as<Real>(), 0, grad.features.bytes());
        }
        schedule(backend, adjoint, store);
      });
    });
  }

  template <class Real, class A>
  static SplatArrays<Real*> pointers(const SplatArrays<A>& arrays) {
    const auto of = [](const A& array) { return array.template as<std::remove_const_t<Real>>(); };
    return {of(arrays.means2d), of(arrays.splats), of(arrays.depths), of(arrays.conics)};
  }

  template <class Real, class A>
  static GaussianArrays<Real*> pointers(const GaussianArrays<A>& arrays) {
    const auto of = [](const A& array) { return array.template as<std::remove_const_t<Real>>(); };
    return {of(arrays.means),     of(arrays.scales),   of(arrays.quats),
            of(arrays.opacities), of(arrays.features), of(arrays.covariances)};
  }

  template <class Real>
  [[nodiscard]] Scene<Real> scene_of(const Checks& check) const {
    const auto stored =
        static_cast<int>(!scene.features ? 0 : check[options.harmonics ? "K" : "D"]);
    return {pointers<const Real>(scene),
            check["P"],
            stored,
            options.harmonics ? used_harmonics() : stored,
            options.harmonics,
            scene.features.shape.rank() == (options.harmonics ? 4 : 3),
            camera::Batch<Real>::of(cameras, options.lens),
            cast<Real>(Vec2<int>{options.width, options.height}),
            static_cast<Real>(options.near),
            static_cast<Real>(options.far),
            static_cast<Real>(options.min_radius),
            {static_cast<Real>(options.blur), options.antialiased,
             static_cast<Real>(options.min_compensation)},
            options.depth,
            options.extent};
  }
};

const Registration<ProjectGaussians> kRegistration;

}  // namespace
}  // namespace gaussians

void project_gaussians(const Context& context, const Gaussians& scene, const Cameras& cameras,
                       const GaussianProjectionOptions& options,
                       const SplatArrays<MutableArray>& splats, const MutableArray& radii) {
  run_forward(context, gaussians::ProjectGaussians{scene, cameras, options, splats, radii});
}

void project_gaussians_backward(const Context& context, const Gaussians& scene,
                                const Cameras& cameras, const GaussianProjectionOptions& options,
                                const SplatArrays<Array>& grad_splats,
                                const GaussianArrays<MutableArray>& grad_scene,
                                const CameraArrays<MutableArray>& grad_cameras) {
  run_backward(context,
               gaussians::ProjectGaussians{
                   scene, cameras, options, {}, {}, grad_splats, grad_scene, grad_cameras});
}

}  // namespace backlit
