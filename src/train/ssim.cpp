// The checks of structural similarity, and its CPU schedule.
#include "backlit/ssim.h"

#include "core/checks.h"
#include "core/parallel.h"
#include "train/ssim.h"

namespace backlit {
namespace similarity {

template <class Real, class Ends>
void schedule(Cpu& cpu, const Layout<Real>& layout, const Ends& ends) {
  filter(cpu, layout, ends);
}

namespace {

int side_for(const Shape& shape) {
  return static_cast<int>(min<int64_t>(min(shape[1], shape[2]), kWidestWindow));
}

Checks check_pictures(const Context& context, const Array& image, const Array& reference) {
  Checks check("ssim", context);
  check.array("image", image, kReal, "N H W C");
  check.array("reference", reference, kReal, "N H W C");
  const int side = side_for(image.shape);
  if (side == 0) check.fail("`image` must have a height and a width");
  check.bind("Y", check["H"] - side + 1, "image");
  check.bind("X", check["W"] - side + 1, "image");
  return check;
}

template <class Real, class Ends>
void run(const Context& context, const Shape& shape, const Ends& ends) {
  Layout<Real> layout{shape[0], shape[1], shape[2], shape[3], side_for(shape), {}};
  Real total = 0;
  for (int k = 0; k < layout.side; ++k) {
    const double offset = (k - (layout.side - 1) / 2.0) / 1.5;
    total += layout.taps[k] = static_cast<Real>(exp(-offset * offset / 2));
  }
  layout.taps = (1 / total) * layout.taps;
  on_backend(context, [&](auto& backend) { schedule(backend, layout, ends); });
}

}  // namespace
}  // namespace similarity

void ssim(const Context& context, const Array& image, const Array& reference,
          const MutableArray& similarity, const MutableArray& slopes) {
  Checks check = similarity::check_pictures(context, image, reference);
  check.array("similarity", similarity, kReal, "N Y X C");
  check.optional("slopes", slopes, kReal, "N Y X C 4");
  with_real(check.real(), [&]<class Real>() {
    similarity::run<Real>(context, image.shape,
                          similarity::Forward<Real>{image.as<Real>(), reference.as<Real>(),
                                                    similarity.as<Real>(), slopes.as<Real>()});
  });
}

void ssim_backward(const Context& context, const Array& image, const Array& reference,
                   const Array& slopes, const Array& grad_similarity,
                   const MutableArray& grad_image, const MutableArray& grad_reference) {
  Checks check = similarity::check_pictures(context, image, reference);
  check.array("slopes", slopes, kReal, "N Y X C 4");
  check.array("grad_similarity", grad_similarity, kReal, "N Y X C");
  check.gradient("grad_image", grad_image, image);
  check.gradient("grad_reference", grad_reference, reference);
  with_real(check.real(), [&]<class Real>() {
    similarity::run<Real>(
        context, image.shape,
        similarity::Backward<Real>{image.as<Real>(), reference.as<Real>(), slopes.as<Real>(),
                                   grad_similarity.as<Real>(), grad_image.as<Real>(),
                                   grad_reference.as<Real>()});
  });
}

}  // namespace backlit
