#include "core/cuda/launch.cuh"
#include "core/summation_passes.h"

namespace backlit {

template <class Pass>
void run_summation_pass(const Cuda& cuda, int64_t count, const Pass& pass) {
  for_each(cuda, count, pass);
}

template void run_summation_pass(const Cuda&, int64_t, const TotalFixedPoint<float>&);
template void run_summation_pass(const Cuda&, int64_t, const TotalFixedPoint<double>&);
template void run_summation_pass(const Cuda&, int64_t, const StoreSums<float>&);
template void run_summation_pass(const Cuda&, int64_t, const StoreSums<double>&);

}  // namespace backlit
