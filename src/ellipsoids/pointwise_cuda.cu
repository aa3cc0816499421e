#include "core/cuda/launch.cuh"
#include "ellipsoids/camera/camera.h"
#include "ellipsoids/pointwise.h"
#include "ellipsoids/shade/shade.h"

namespace backlit::ellipsoids {

template <class Work>
void run_pointwise(Cuda& cuda, const Work& work) {
  work.run(cuda);
}

template void run_pointwise(Cuda&, const Shade<float>&);
template void run_pointwise(Cuda&, const Shade<double>&);
template void run_pointwise(Cuda&, const ShadeBackward<float>&);
template void run_pointwise(Cuda&, const ShadeBackward<double>&);
template void run_pointwise(Cuda&, const CastRays<float>&);
template void run_pointwise(Cuda&, const CastRays<double>&);
template void run_pointwise(Cuda&, const CastRaysBackward<float>&);
template void run_pointwise(Cuda&, const CastRaysBackward<double>&);

}  // namespace backlit::ellipsoids
