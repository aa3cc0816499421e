// The operator for structural similarity.
#include "backlit/ssim.h"

#include "core/operator.h"
#include "train/filter_cpu.h"
#include "train/ssim.h"

namespace backlit {
namespace train {

void declare_windows(Table& t) {
  t.size("S", min(min(t["H"], t["W"]), kTaps));
  t.size("Y", t["H"] - t["S"] + 1);
  t.size("X", t["W"] - t["S"] + 1);
}

namespace {

struct Ssim {
  static constexpr auto kName = "ssim";
  Array image, reference;
  MutableArray similarity, partials;
  Array grad_similarity;
  MutableArray grad_image, grad_reference;

  void declare(Table& t) const {
    t.input("image", image, kReal, "N H W C").gradient(grad_image);
    t.input("reference", reference, kReal, "N H W C").gradient(grad_reference);
    declare_windows(t);
    t.output("similarity", similarity, kReal, "N Y X C").gradient(grad_similarity);
    t.residual("partials", partials, kReal, "N Y X C 4");
  }

  void validate(const Checks& check) const {
    if (check["S"] == 0) check.fail("`image` must have a height and a width");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto filter = Filter<Real>::over(image.shape);
      const SsimForward<Real> pass{pictures(filter), similarity.as<Real>(), partials.as<Real>()};
      on_backend(context, [&](auto& backend) { run_filter(backend, filter, pass); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const auto filter = Filter<Real>::over(image.shape);
      const SsimBackward<Real> pass{pictures(filter), partials.as<Real>(),
                                    grad_similarity.as<Real>(), grad_image.as<Real>(),
                                    grad_reference.as<Real>()};
      on_backend(context, [&](auto& backend) { run_filter(backend, filter.transposed(), pass); });
    });
  }

  template <class Real>
  [[nodiscard]] PicturePair<Real> pictures(const Filter<Real>& filter) const {
    return {image.as<Real>(), reference.as<Real>(), filter.input, filter.output, filter.channels};
  }
};

const Registration<Ssim> kRegistration;

}  // namespace
}  // namespace train

void ssim(const Context& context, const Array& image, const Array& reference,
          const MutableArray& similarity, const MutableArray& partials) {
  run_forward(context, train::Ssim{image, reference, similarity, partials});
}

void ssim_backward(const Context& context, const Array& image, const Array& reference,
                   const Array& partials, const Array& grad_similarity,
                   const MutableArray& grad_image, const MutableArray& grad_reference) {
  run_backward(
      context,
      train::Ssim{
          image, reference, {}, as_saved(partials), grad_similarity, grad_image, grad_reference});
}

}  // namespace backlit
