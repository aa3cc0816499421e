#include "core/cuda/pointwise.cuh"
#include "train/voxels.h"

namespace backlit {

template void run_pointwise(Cuda&, const train::ActivateVoxels<float>&);
template void run_pointwise(Cuda&, const train::ActivateVoxels<double>&);
template void run_pointwise(Cuda&, const train::VoxelGradients<float>&);
template void run_pointwise(Cuda&, const train::VoxelGradients<double>&);

}  // namespace backlit
