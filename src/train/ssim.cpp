// The operator for structural similarity, and its CPU schedule.
#include "backlit/ssim.h"

#include "core/operator.h"
#include "core/parallel.h"
#include "train/ssim.h"

namespace backlit {
namespace similarity {

template <class Real, class Ends>
void schedule(Cpu& cpu, const Layout<Real>& layout, const Ends& ends) {
  filter(cpu, layout, ends);
}

namespace {

template <class Real, class Ends>
void run(const Context& context, const Checks& check, const Ends& ends) {
  Layout<Real> layout{check["N"], check["H"], check["W"], check["C"], static_cast<int>(check["S"]),
                      {}};
  Real total = 0;
  for (int k = 0; k < layout.side; ++k) {
    const double offset = (k - (layout.side - 1) / 2.0) / 1.5;
    total += layout.taps[k] = static_cast<Real>(exp(-offset * offset / 2));
  }
  layout.taps = (1 / total) * layout.taps;
  on_backend(context, [&](auto& backend) { schedule(backend, layout, ends); });
}

struct Ssim {
  static constexpr auto kName = "ssim";
  Array image, reference;
  MutableArray similarity, slopes;
  Array grad_similarity;
  MutableArray grad_image, grad_reference;

  void declare(Table& t) const {
    t.input("image", image, kReal, "N H W C").gradient(grad_image);
    t.input("reference", reference, kReal, "N H W C").gradient(grad_reference);
    t.size("S", min(min(t["H"], t["W"]), kWidestWindow));
    t.size("Y", t["H"] - t["S"] + 1);
    t.size("X", t["W"] - t["S"] + 1);
    t.output("similarity", similarity, kReal, "N Y X C").gradient(grad_similarity);
    t.residual("slopes", slopes, kReal, "N Y X C 4");
  }

  void validate(const Checks& check) const {
    if (check["S"] == 0) check.fail("`image` must have a height and a width");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      run<Real>(context, check,
                Forward<Real>{image.as<Real>(), reference.as<Real>(), similarity.as<Real>(),
                              slopes.as<Real>()});
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      run<Real>(context, check,
                Backward<Real>{image.as<Real>(), reference.as<Real>(), slopes.as<Real>(),
                               grad_similarity.as<Real>(), grad_image.as<Real>(),
                               grad_reference.as<Real>()});
    });
  }
};

const Registration<Ssim> kRegistration;

}  // namespace
}  // namespace similarity

void ssim(const Context& context, const Array& image, const Array& reference,
          const MutableArray& similarity, const MutableArray& slopes) {
  run_forward(context, similarity::Ssim{image, reference, similarity, slopes});
}

void ssim_backward(const Context& context, const Array& image, const Array& reference,
                   const Array& slopes, const Array& grad_similarity,
                   const MutableArray& grad_image, const MutableArray& grad_reference) {
  run_backward(
      context,
      similarity::Ssim{
          image, reference, {}, as_saved(slopes), grad_similarity, grad_image, grad_reference});
}

}  // namespace backlit
