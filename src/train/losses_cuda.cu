#include "train/filter_cuda.cuh"
#include "train/photometric.h"

namespace backlit::train {

template void run_filter(Cuda&, const Filter<float>&, const SsimForward<float>&);
template void run_filter(Cuda&, const Filter<double>&, const SsimForward<double>&);
template void run_filter(Cuda&, const Filter<float>&, const SsimBackward<float>&);
template void run_filter(Cuda&, const Filter<double>&, const SsimBackward<double>&);
template void run_filter(Cuda&, const Filter<float>&, const PhotometricForward<float>&);
template void run_filter(Cuda&, const Filter<double>&, const PhotometricForward<double>&);
template void run_filter(Cuda&, const Filter<float>&, const PhotometricBackward<float>&);
template void run_filter(Cuda&, const Filter<double>&, const PhotometricBackward<double>&);

}  // namespace backlit::train
