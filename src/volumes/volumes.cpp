// The operators: they declare their arguments, prepare the boxes, and start a schedule.
#include "backlit/volumes.h"

#include "core/operator.h"
#include "core/parallel.h"
#include "core/summation.h"
#include "volumes/passes.h"
#include "volumes/problem.h"
#include "volumes/staging.h"
#include "volumes/tables.h"

namespace backlit {
namespace volumes {
namespace {

/// About how many numbers a ray adds to a gradient.
constexpr int64_t kTermsPerRay = 1024;

template <class Real>
Poses<Real> poses_of(const MarchInputs& inputs, const MarchOptions& options) {
  return {inputs.positions.as<Real>(), inputs.rotations.as<Real>(), inputs.scales.as<Real>(),
          options.inverse_scales};
}

template <class Real>
Rays<Real> rays_of(const MarchInputs& inputs, const MarchOptions& options) {
  const Shape& shape = inputs.origins.shape;
  return {inputs.origins.as<Real>(),
          inputs.directions.as<Real>(),
          inputs.ranges.as<Real>(),
          cast<Real>(Vec2<double>{options.tmin, options.tmax}),
          options.step,
          Lattice<Real>::of(0, options.step),
          options.whole_steps,
          shape[0],
          shape[1],
          shape[2]};
}

template <class Real>
Absorption<Real> absorption_of(const MarchOptions& options) {
  if (options.accumulation == Accumulation::Multiplicative) {
    return {1, static_cast<Real>(1 - options.min_transmittance)};
  }
  const bool hybrid = options.accumulation == Accumulation::Hybrid;
  return {hybrid ? static_cast<Real>(1 - options.additivity) : 0, 1};
}

template <class Real>
Image<Real> image_of(const MarchOutputs& outputs) {
  return {outputs.rgba.as<Real>(), outputs.depth.as<Real>(), outputs.stops.as<int32_t>(),
          outputs.saturation.as<Real>()};
}

/// Without `inputs.bvh`, builds a tree: into `built_bvh`, if that is given.
template <class Real, class BackendType>
BoxSet<Real> prepare_boxes(BackendType& backend, const MarchInputs& inputs,
                           const MarchOptions& options, const MutableArray& built_bvh) {
  const int64_t sets = inputs.positions.shape[0];
  const int64_t count = inputs.positions.shape[1];
  auto* boxes = backend.template scratch<Box<Real>>(sets * count);
  auto* bounds = inputs.bvh ? nullptr : backend.template scratch<Aabb>(sets * count);
  for_each(backend, sets * count,
           PrepareBoxes<Real>{poses_of<Real>(inputs, options), boxes, bounds});

  const auto* nodes = inputs.bvh.as<BvhNode>();
  if (!inputs.bvh) {
    auto* built =
        built_bvh ? built_bvh.as<BvhNode>() : backend.template scratch<BvhNode>(sets * count);
    build_bvh(backend, bounds, sets, count, built);
    nodes = built;
  }
  // From left to right, the leaves of a heap begin with those on its deepest level.
  const auto leaves = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
  return {boxes, nodes, static_cast<int32_t>(count),
          options.heap_order ? static_cast<int32_t>(leaves - count) : 0};
}

/// Calls `body(backend, scene)` with the scene of the right type.
template <class Body>
void with_scene(const Context& context, const MarchInputs& inputs, const MarchOptions& options,
                const MutableArray& built_bvh, const Body& body) {
  on_backend(context, [&](auto& backend) {
    const StagedVoxels templates(inputs.templates, 4, 4, options.channels_last);
    const StagedVoxels warps(inputs.warps, 3, 3, options.channels_last);
    with_reader(templates.read(backend, inputs.templates), [&]<class Reader>(Reader reader) {
      using Real = typename Reader::Real;
      const Fade<Real> fade{static_cast<Real>(options.fade_scale),
                            static_cast<Real>(options.fade_exponent)};
      const Absorption<Real> absorption = absorption_of<Real>(options);
      const auto run = [&]<bool kWarped>() {
        body(backend,
             Scene<Field<Reader, kWarped>>{rays_of<Real>(inputs, options),
                                           prepare_boxes<Real>(backend, inputs, options, built_bvh),
                                           inputs.positions.shape[0] == 1,
                                           {reader,
                                            {warps.read(backend, inputs.warps).template as<Real>()},
                                            VoxelGrid<Real>::with_sizes(templates.sizes),
                                            VoxelGrid<Real>::with_sizes(warps.sizes),
                                            fade},
                                           absorption,
                                           absorption.is_additive() ? reach_of_runs(fade) : 0});
      };
      if (inputs.warps) run.template operator()<true>();
      else run.template operator()<false>();
    });
  });
}

struct MarchVolumes {
  static constexpr auto kName = "march_volumes";
  MarchInputs inputs;
  MarchOptions options;
  MarchOutputs outputs;
  Array grad_rgba, grad_depth;
  MarchGradients gradients;

  void declare(Table& t) const {
    declare_scene(t, inputs, options, gradients);
    t.output("rgba", outputs.rgba, kReal, "N H W 4").saved().gradient(grad_rgba);
    t.output("depth", outputs.depth, kReal, "N H W").optional().saved().gradient(grad_depth);
    t.output("built_bvh", outputs.built_bvh, Dtype::Int32, "M K 16").optional().saved();
    t.residual("stops", outputs.stops, Dtype::Int32, "N H W 2");
    t.residual("saturation", outputs.saturation, kReal, "N H W 4");
  }

  void validate(const Checks& check) const { validate_scene(check, inputs); }

  void forward(const Context& context, const Checks& check) const {
    if (inputs.bvh && outputs.built_bvh)
      check.fail("`built_bvh` must be left out if `bvh` is given");

    with_scene(context, inputs, options, outputs.built_bvh, [&](auto& backend, const auto& scene) {
      march(backend, scene, image_of<typename std::decay_t<decltype(scene)>::Real>(outputs));
    });
  }

  void backward(const Context& context, const Checks& /*check*/) const {
    MarchInputs with_tree = inputs;
    if (!inputs.bvh) with_tree.bvh = outputs.built_bvh;
    const bool wants_poses = gradients.positions || gradients.rotations || gradients.scales;
    const bool wants_rays = gradients.origins || gradients.directions || gradients.ranges;

    with_scene(context, with_tree, options, {}, [&](auto& backend, const auto& scene) {
      using Real = typename std::decay_t<decltype(scene)>::Real;
      Adjoint<Real> adjoint{.image = image_of<Real>(outputs),
                            .grad_rgba = grad_rgba.as<Real>(),
                            .grad_depth = grad_depth.as<Real>(),
                            .grad_origins = gradients.origins.as<Real>(),
                            .grad_directions = gradients.directions.as<Real>(),
                            .grad_ranges = gradients.ranges.as<Real>(),
                            .wants_rays = wants_rays,
                            .wants_position = wants_poses || wants_rays || gradients.warps};

      const StagedVoxels templates(inputs.templates, 4, 4, options.channels_last);
      const StagedVoxels warps(inputs.warps, 3, 4, options.channels_last);
      const MutableArray template_sums = templates.stand_in(backend, gradients.templates);
      const MutableArray warp_sums = warps.stand_in(backend, gradients.warps);
      const int64_t boxes = wants_poses ? templates.boxes : 0;
      const MutableArray box_sums(backend.template scratch<Real>(boxes * kBoxSums),
                                  {boxes, kBoxSums});

      Summation<Real> summation(backend, scene.rays.count() * kTermsPerRay);
      summation.into(template_sums, adjoint.grad_templates);
      summation.into(warp_sums, adjoint.grad_warps);
      summation.into(box_sums, adjoint.grad_boxes);
      summation.run([&] { march_backward(backend, scene, adjoint); });

      templates.write_back(backend, template_sums, gradients.templates);
      warps.write_back(backend, warp_sums, gradients.warps);
      for_each(
          backend, boxes,
          PrepareBoxesBackward<Real>{poses_of<Real>(inputs, options), box_sums.as<Real>(),
                                     gradients.positions.as<Real>(), gradients.rotations.as<Real>(),
                                     gradients.scales.as<Real>()});
    });
  }
};

struct VolumeVisibility {
  static constexpr auto kName = "volume_visibility";
  MarchInputs inputs;
  MarchOptions options;
  MutableArray sums;
  MarchGradients no_gradients;

  void declare(Table& t) const {
    declare_scene(t, inputs, options, no_gradients);
    t.output("sums", sums, kReal, "M K Dz Dy Dx 2");
  }

  void validate(const Checks& check) const { validate_scene(check, inputs); }

  void forward(const Context& context, const Checks& /*check*/) const {
    with_scene(context, inputs, options, {}, [&](auto& backend, const auto& scene) {
      using Real = typename std::decay_t<decltype(scene)>::Real;
      Accumulator<Real> accumulator;
      Summation<Real> summation(backend, scene.rays.count() * kTermsPerRay);
      summation.into(sums, accumulator);
      summation.run([&] { visibility(backend, scene, accumulator); });
    });
  }
};

struct VolumeBounds {
  static constexpr auto kName = "volume_bounds";
  Array positions, rotations, scales;
  MutableArray bounds;

  void declare(Table& t) const {
    t.input("positions", positions, kReal, "M K 3");
    t.input("rotations", rotations, kReal, "M K 3 3");
    t.input("scales", scales, kReal, "M K 3");
    declare_box_count(t);
    t.output("bounds", bounds, Dtype::Float32, "M K 2 3");
  }

  void forward(const Context& context, const Checks& check) const {
    on_backend(context, [&](auto& backend) {
      with_real(check.real(), [&]<class Real>() {
        const Poses<Real> poses{positions.as<Real>(), rotations.as<Real>(), scales.as<Real>(),
                                false};
        for_each(backend, check["M"] * check["K"],
                 PrepareBoxes<Real>{poses, nullptr, bounds.as<Aabb>()});
      });
    });
  }
};

const Registration<MarchVolumes, VolumeVisibility, VolumeBounds> kRegistration;

}  // namespace
}  // namespace volumes

void march_volumes(const Context& context, const MarchInputs& inputs, const MarchOptions& options,
                   const MarchOutputs& outputs) {
  run_forward(context, volumes::MarchVolumes{inputs, options, outputs});
}

void march_volumes_backward(const Context& context, const MarchInputs& inputs,
                            const MarchOptions& options, const MarchOutputs& outputs,
                            const Array& grad_rgba, const Array& grad_depth,
                            const MarchGradients& gradients) {
  run_backward(context,
               volumes::MarchVolumes{inputs, options, outputs, grad_rgba, grad_depth, gradients});
}

void volume_visibility(const Context& context, const MarchInputs& inputs,
                       const MarchOptions& options, const MutableArray& sums) {
  run_forward(context, volumes::VolumeVisibility{inputs, options, sums});
}

void volume_bounds(const Context& context, const Array& positions, const Array& rotations,
                   const Array& scales, const MutableArray& bounds) {
  run_forward(context, volumes::VolumeBounds{positions, rotations, scales, bounds});
}

}  // namespace backlit
