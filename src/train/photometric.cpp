// The operator for the photometric loss.
#include "train/photometric.h"

#include "backlit/train.h"
#include "core/operator.h"
#include "core/summation.h"
#include "train/filter_cpu.h"

namespace backlit {
namespace train {
namespace {

struct PhotometricLoss {
  static constexpr auto kName = "photometric_loss";
  RenderedArrays<Array> rendered;
  PhotometricTarget target;
  MutableArray loss, partials;
  Array grad_loss;
  RenderedArrays<MutableArray> grad;

  void declare(Table& t) const {
    t.input("color", rendered.color, kReal, "N H W C").gradient(grad.color);
    t.input("opacity", rendered.opacity, kReal, "N H W").optional().gradient(grad.opacity);
    t.input("gains", rendered.gains, kReal, "N C").optional().gradient(grad.gains);
    t.input("target", target.color, kReal, "N H W C");
    t.input("target_opacity", target.opacity, kReal, "N H W").optional();
    t.input("background", target.background, kReal, "N C").optional();
    t.input("mask", target.mask, kReal, "N H W").optional();
    t.option("ssim_weight", target.ssim_weight).between(0, 1);
    declare_windows(t);
    t.output("loss", loss, kReal, "").gradient(grad_loss);
    t.residual("partials", partials, kReal, "N C Y X 3");
  }

  void validate(const Checks& check) const {
    if (check["N"] * check["S"] * check["C"] == 0) check.fail("`color` must not be empty");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      auto filter = Filter<Real>::over(rendered.color.shape);
      PhotometricForward<Real> pass{comparison(filter), partials.as<Real>()};
      filter.output = filter.input;
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 0);
        summation.into(loss, pass.loss);
        summation.run([&] { run_filter(backend, filter, pass); });
      });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto filter = Filter<Real>::over(rendered.color.shape);
      PhotometricBackward<Real> pass{comparison(filter), partials.as<Real>(), grad_loss.as<Real>(),
                                     grad.color.as<Real>(), grad.opacity.as<Real>()};
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 0);
        summation.into(grad.gains, pass.grad_gains);
        summation.run([&] { run_filter(backend, filter.transposed(), pass); });
      });
    });
  }

  template <class Real>
  [[nodiscard]] Comparison<Real> comparison(const Filter<Real>& filter) const {
    const auto share = [&](double weight, const Extent& extent) {
      const int64_t count = filter.pictures * extent.height * extent.width * filter.channels;
      return static_cast<Real>(weight / static_cast<double>(count));
    };
    return {rendered.color.as<Real>(),
            rendered.opacity.as<Real>(),
            rendered.gains.as<Real>(),
            target.color.as<Real>(),
            target.opacity.as<Real>(),
            target.background.as<Real>(),
            target.mask.as<Real>(),
            filter.input,
            filter.output,
            filter.channels,
            share(1 - target.ssim_weight, filter.input),
            share(target.ssim_weight, filter.output)};
  }
};

const Registration<PhotometricLoss> kRegistration;

}  // namespace
}  // namespace train

void photometric_loss(const Context& context, const RenderedArrays<Array>& rendered,
                      const PhotometricTarget& target, const MutableArray& loss,
                      const MutableArray& partials) {
  run_forward(context, train::PhotometricLoss{rendered, target, loss, partials});
}

void photometric_loss_backward(const Context& context, const RenderedArrays<Array>& rendered,
                               const PhotometricTarget& target, const Array& partials,
                               const Array& grad_loss,
                               const RenderedArrays<MutableArray>& grad_rendered) {
  run_backward(context, train::PhotometricLoss{
                            rendered, target, {}, as_saved(partials), grad_loss, grad_rendered});
}

}  // namespace backlit
