#include "core/cuda/launch.cuh"
#include "train/ssim.h"

namespace backlit::similarity {

template <class Real, class Ends>
void schedule(Cuda& cuda, const Layout<Real>& layout, const Ends& ends) {
  filter(cuda, layout, ends);
}

template void schedule(Cuda&, const Layout<float>&, const Forward<float>&);
template void schedule(Cuda&, const Layout<double>&, const Forward<double>&);
template void schedule(Cuda&, const Layout<float>&, const Backward<float>&);
template void schedule(Cuda&, const Layout<double>&, const Backward<double>&);

}  // namespace backlit::similarity
