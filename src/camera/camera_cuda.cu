#include "camera/projection.h"
#include "camera/rays.h"
#include "core/cuda/pointwise.cuh"

namespace backlit {

template void run_pointwise(Cuda&, const camera::CastRays<float>&);
template void run_pointwise(Cuda&, const camera::CastRays<double>&);
template void run_pointwise(Cuda&, const camera::CastRaysBackward<float>&);
template void run_pointwise(Cuda&, const camera::CastRaysBackward<double>&);
template void run_pointwise(Cuda&, const camera::ProjectPoints<float>&);
template void run_pointwise(Cuda&, const camera::ProjectPoints<double>&);
template void run_pointwise(Cuda&, const camera::ProjectPointsBackward<float>&);
template void run_pointwise(Cuda&, const camera::ProjectPointsBackward<double>&);
template void run_pointwise(Cuda&, const camera::CastRaysTangent<float>&);
template void run_pointwise(Cuda&, const camera::CastRaysTangent<double>&);
template void run_pointwise(Cuda&, const camera::ProjectPointsTangent<float>&);
template void run_pointwise(Cuda&, const camera::ProjectPointsTangent<double>&);

}  // namespace backlit
