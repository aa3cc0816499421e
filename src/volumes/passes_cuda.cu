#include "core/cuda/launch.cuh"
#include "volumes/mvp/passes.h"
#include "volumes/passes.h"

namespace backlit {

template void for_each(const Cuda&, int64_t, const volumes::PrepareBoxes<float>&);
template void for_each(const Cuda&, int64_t, const volumes::PrepareBoxes<double>&);
template void for_each(const Cuda&, int64_t, const volumes::PrepareBoxesBackward<float>&);
template void for_each(const Cuda&, int64_t, const volumes::PrepareBoxesBackward<double>&);
template void for_each(const Cuda&, int64_t, const volumes::CopyVoxels<uint16_t>&);
template void for_each(const Cuda&, int64_t, const volumes::CopyVoxels<float>&);
template void for_each(const Cuda&, int64_t, const volumes::CopyVoxels<double>&);

template void for_each(const Cuda&, int64_t, const mvp::CameraRays<float>&);
template void for_each(const Cuda&, int64_t, const mvp::CameraRays<double>&);
template void for_each(const Cuda&, int64_t, const mvp::MortonCodes&);
template void for_each(const Cuda&, int64_t, const mvp::LinkTree&);
template void for_each(const Cuda&, int64_t, const mvp::BoundTree&);

}  // namespace backlit
