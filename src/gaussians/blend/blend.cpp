// The operator that bins and blends splats.
#include "gaussians/blend/blend.h"

#include "core/operator.h"
#include "core/pages.h"
#include "core/summation.h"

namespace backlit {
namespace gaussians {
namespace {

/// Where each part of a call's state starts, in words. All start at a multiple of 16 bytes, and
/// can be read in groups of four to their end.
template <class Size>
struct StateLayout {
  Size bins, capacity;
  Size order, boxes, rows, masks, ends, words;

  StateLayout(const Size& views, const Size& count, const Size& height, const Size& width)
      : bins(views * divide_up(height, kBinSize) * divide_up(width, kBinSize)),
        capacity(padded(views * count) * kEntriesPerSplat + bins * kEntriesPerBin),
        order(bins * 4),
        boxes(order + padded(views * count)),
        rows(boxes + padded(views * count) * 2),
        masks(rows + capacity),
        ends(masks + capacity / 2),
        words(ends + views * height * width) {}

  static Size padded(const Size& size) { return divide_up(size, 8) * 8; }
};

struct BlendGaussians {
  static constexpr auto kName = "blend_gaussians";
  SplatArrays<Array> in;
  BlendArrays<Array> extras;
  BlendOptions options;
  SplatImages<MutableArray> images;
  BlendResiduals<MutableArray> residuals;
  SplatImages<Array> arriving;
  BlendGradients grad;
  Array screen_probe, absolute_probe;
  MutableArray grad_screen_probe;
  std::optional<int> height, width;

  void declare(Table& t) const {
    t.operation = "render_gaussians";
    t.leaves_gaps = true;
    t.option("height", height).between(0, kMaxScreenSize).binds("H");
    t.option("width", width).between(0, kMaxScreenSize).binds("W");
    t.option("channels", options.channels).between(0, 1 << 16).binds("D");
    t.option("max_alpha", options.max_alpha).must_be("above 0 and below 1", [](double x) {
      return x > 0 && static_cast<float>(x) < 1;
    });

    t.input("means2d", in.means2d, kReal, "N P 2").gradient(grad.means2d);
    t.input("splats", in.splats, kReal, "N P 8").gradient(grad.splats);
    t.input("depths", in.depths, kReal, "N P");
    t.input("features", extras.features, kReal, "P D or N P D").optional().gradient(grad.features);
    t.input("background", extras.background, kReal, "N D").optional().gradient(grad.background);
    t.input("max_depth", extras.max_depth, kReal, "N H W").optional();
    t.input("screen_probe", screen_probe, kReal, "N P 2").optional().gradient(grad_screen_probe);
    t.input("absolute_probe", absolute_probe, kReal, "N P 2").optional().gradient(grad.absolute);

    const StateLayout<Formula> layout(t["N"], t["P"], t["H"], t["W"]);
    t.size("splats", t["N"] * t["P"]);
    t.size("blocks of 32 x 32 pixels", layout.bins);
    t.size("S", layout.words);
    t.limit("splats", kMaxSplats);
    t.limit("blocks of 32 x 32 pixels", kMaxBins);

    t.output("color", images.color, kReal, "N H W D").gradient(arriving.color);
    t.output("opacity", images.opacity, kReal, "N H W").gradient(arriving.opacity);
    t.output("depth", images.depth, kReal, "N H W").optional().gradient(arriving.depth);
    t.residual("transmittance", residuals.transmittance, kReal, "N H W");
    t.residual("state", residuals.state, Dtype::Int32, "S");
  }

  void validate(const Checks& check) const {
    if (!extras.features) check.at_most("D", Splats<float>::kColors);
  }

  void forward(const Context& context, const Checks& check) const {
    if (!residuals.state != !residuals.transmittance) {
      check.fail("`state` and `transmittance` must be given together");
    }
    expect_writes(context, {images.color, images.opacity, images.depth, residuals.transmittance});
    const StateLayout<int64_t> layout = layout_of(check);
    if (layout.bins == 0) return;
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        uint32_t* const state = residuals.state ? residuals.state.as<uint32_t>()
                                                : backend.template scratch<uint32_t>(layout.ends);
        const Blend<Real> blend{
            pass_of<Real>(check, state),
            {images.color.as<Real>(), images.opacity.as<Real>(), images.depth.as<Real>()},
            residuals.transmittance.as<Real>(),
            state + layout.ends};
        sort_into_bins(backend, blend.splats, blend.bins);
        run_passes(backend, blend, bool(images.depth));
      });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        auto* const state = residuals.state.as<uint32_t>();
        BlendBackward<Real> adjoint{
            pass_of<Real>(check, state),
            residuals.transmittance.as<Real>(),
            state + layout_of(check).ends,
            {arriving.color.as<Real>(), arriving.opacity.as<Real>(), arriving.depth.as<Real>()}};
        const MutableArray& grad_centres = grad.means2d ? grad.means2d : grad_screen_probe;

        Summation<Real> summation(backend, 16 * residuals.transmittance.shape.count());
        summation.into(grad_centres, adjoint.grad_means2d);
        summation.into(grad.splats, adjoint.grad_splats);
        summation.into(grad.features, adjoint.grad_features);
        summation.into(grad.absolute, adjoint.grad_absolute);
        summation.into_copies(grad.background, adjoint.grad_background);
        summation.run([&] { run_adjoint(backend, adjoint); });
        if (grad.means2d && grad_screen_probe) {
          // Without a pixel no kernel has run, and the fill of `grad.means2d` may still be waiting.
          const std::size_t bytes = grad.means2d.bytes();
          if (adjoint.bins.tiling.count == 0)
            backend.fill_bytes(grad_screen_probe.as<Real>(), 0, bytes);
          else backend.copy_bytes(grad_screen_probe.as<Real>(), grad.means2d.data, bytes);
        }
      });
    });
  }

  template <class Backend, class Real>
  void run_adjoint(Backend& backend, const BlendBackward<Real>& adjoint) const {
    const bool with_depth = bool(arriving.depth);
    BlendBackward<Real> pass = adjoint;
    if (pass.has_features() && pass.grad_absolute) {
      pass.count = 1;
      pass.with_depth = with_depth;
      pass.with_opacity = true;
      pass.grad_background = {};
      schedule(backend, pass);
      pass = adjoint;
      pass.grad_absolute = {};
    }
    run_passes(backend, pass, with_depth);
  }

  template <class Backend, class Pass>
  static void run_passes(Backend& backend, Pass pass, bool with_depth) {
    pass.with_opacity = true;
    if (pass.has_features()) {
      for (; pass.first < pass.channels; pass.first += kWide, pass.with_opacity = false) {
        pass.count = min(pass.channels - pass.first, kWide);
        schedule(backend, pass);
      }
      if (!with_depth) return;
    }
    pass.count = pass.has_features() ? 0 : pass.channels;
    pass.with_depth = with_depth;
    schedule(backend, pass);
  }

  static StateLayout<int64_t> layout_of(const Checks& check) {
    return {check["N"], check["P"], check["H"], check["W"]};
  }

  template <class Real>
  [[nodiscard]] BlendPass<Real> pass_of(const Checks& check, uint32_t* state) const {
    const StateLayout<int64_t> layout = layout_of(check);
    const Bins bins{cast<int>(Vec2<int64_t>{check["W"], check["H"]}),
                    {check["N"], check["H"], check["W"]},
                    layout.capacity,
                    reinterpret_cast<Bin*>(state),
                    state + layout.order,
                    reinterpret_cast<TileBox*>(state + layout.boxes),
                    state + layout.rows,
                    reinterpret_cast<uint16_t*>(state + layout.masks)};
    return {
        {check["N"], check["P"], in.means2d.as<Real>(), in.splats.as<Real>(), in.depths.as<Real>()},
        bins,
        {extras.features.as<Real>(), extras.background.as<Real>(), extras.max_depth.as<Real>()},
        extras.features ? extras.features.shape.rank() : 0,
        static_cast<Real>(options.max_alpha),
        options.channels};
  }
};

const Registration<BlendGaussians> kRegistration;

/// The sizes that the front ends pass as options, from an image [N, H, W].
BlendGaussians sized(BlendGaussians call, const Array& image) {
  const bool is_image = image.shape.rank() == 3;
  call.height = is_image ? static_cast<int>(min(image.shape[1], kMaxScreenSize + 1)) : 0;
  call.width = is_image ? static_cast<int>(min(image.shape[2], kMaxScreenSize + 1)) : 0;
  return call;
}

}  // namespace
}  // namespace gaussians

std::int64_t blend_state_size(std::int64_t views, std::int64_t count, std::int64_t height,
                              std::int64_t width) {
  return gaussians::StateLayout<int64_t>(views, count, height, width).words;
}

void blend_gaussians(const Context& context, const SplatArrays<Array>& splats,
                     const BlendArrays<Array>& extras, const BlendOptions& options,
                     const SplatImages<MutableArray>& images,
                     const BlendResiduals<MutableArray>& residuals) {
  run_forward(context,
              gaussians::sized({splats, extras, options, images, residuals}, images.opacity));
}

void blend_gaussians_backward(const Context& context, const SplatArrays<Array>& splats,
                              const BlendArrays<Array>& extras, const BlendOptions& options,
                              const BlendResiduals<Array>& residuals,
                              const SplatImages<Array>& grad_images, const BlendGradients& grad) {
  gaussians::BlendGaussians call{splats,
                                 extras,
                                 options,
                                 {},
                                 {as_saved(residuals.transmittance), as_saved(residuals.state)},
                                 grad_images,
                                 grad};
  call.absolute_probe = splats.means2d;
  run_backward(context, gaussians::sized(call, residuals.transmittance));
}

}  // namespace backlit
