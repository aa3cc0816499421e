#include "core/cuda/pointwise.cuh"
#include "mesh/trace/trace.h"

namespace backlit {

template void run_pointwise(Cuda&, const mesh::BoundTriangles<float>&);
template void run_pointwise(Cuda&, const mesh::BoundTriangles<double>&);
template void run_pointwise(Cuda&, const mesh::Trace<float>&);
template void run_pointwise(Cuda&, const mesh::Trace<double>&);
template void run_pointwise(Cuda&, const mesh::TraceBackward<float>&);
template void run_pointwise(Cuda&, const mesh::TraceBackward<double>&);
template void run_pointwise(Cuda&, const mesh::TraceTangent<float>&);
template void run_pointwise(Cuda&, const mesh::TraceTangent<double>&);

}  // namespace backlit
