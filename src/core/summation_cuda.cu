#include "core/cuda/launch.cuh"
#include "core/summation_passes.h"

namespace backlit {

template <class Real>
void finish_sums(const Cuda& cuda, int64_t count, const FinishSums<Real>& pass) {
  for_each(cuda, count, pass);
}

template void finish_sums(const Cuda&, int64_t, const FinishSums<float>&);
template void finish_sums(const Cuda&, int64_t, const FinishSums<double>&);

}  // namespace backlit
