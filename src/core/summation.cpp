#include "core/summation.h"

#include "core/parallel.h"
#include "core/summation_passes.h"

namespace backlit {
namespace {

// An atomic float addition on a CPU costs about as much as clearing and merging this many numbers.
constexpr int64_t kElementsPerAtomic = 8;
constexpr int64_t kMaxPrivateBytes = int64_t{1} << 30;

template <class Real>
void merge(const Cpu& cpu, const std::vector<Real*>& sums, int64_t count) {
  parallel_for(cpu, count, 16384, [&](int64_t begin, int64_t end) {
    for (std::size_t thread = 1; thread < sums.size(); ++thread) {
      for (int64_t i = begin; i < end; ++i) sums[0][i] += sums[thread][i];
    }
  });
}

template <class Pass>
void run_pass(Backend& backend, int64_t count, const Pass& pass) {
#if BACKLIT_WITH_CUDA
  if (backend.context().device == Device::Cuda) {
    return run_summation_pass(static_cast<Cuda&>(backend), count, pass);
  }
#endif
  for_each(static_cast<Cpu&>(backend), count, pass);
}

}  // namespace

template <class Real>
void Summation<Real>::into(const MutableArray& array, Accumulator<Real>& accumulator, Start start) {
  accumulator = {};
  const int64_t count = array ? array.shape.count() : 0;
  if (count == 0) return;

  accumulator.sums = is_half(array.dtype) ? backend_.scratch<Real>(count) : array.as<Real>();
  if (start == Start::FromZero) backend_.fill_bytes(accumulator.sums, 0, count * sizeof(Real));

  Destination& destination = destinations_.emplace_back(Destination{array, &accumulator, {}});
  if (backend_.context().deterministic) {
    accumulator.mode = SumMode::Measure;
    accumulator.magnitudes = backend_.zeroed_scratch<uint32_t>(count);
    accumulator.limbs = backend_.zeroed_scratch<int64_t>(count * FixedPoint<Real>::kLimbs);
  } else if (backend_.context().device == Device::Cpu) {
    give_threads_private_sums(destination);
  }
}

template <class Real>
void Summation<Real>::give_threads_private_sums(Destination& destination) {
  const int threads = static_cast<Cpu&>(backend_).threads();
  const int64_t count = destination.array.shape.count();
  const int64_t extra = count * (threads - 1);
  if (extra > terms_ * kElementsPerAtomic || extra > kMaxPrivateBytes / int64_t{sizeof(Real)})
    return;

  destination.private_sums.push_back(destination.accumulator->sums);
  for (int thread = 1; thread < threads; ++thread) {
    destination.private_sums.push_back(backend_.zeroed_scratch<Real>(count));
  }
  destination.accumulator->private_sums = destination.private_sums.data();
}

template <class Real>
bool Summation<Real>::begin_second_pass() {
  if (!backend_.context().deterministic) return false;
  for (const Destination& destination : destinations_) {
    destination.accumulator->mode = SumMode::Fixed;
  }
  return !destinations_.empty();
}

template <class Real>
void Summation<Real>::finish() {
  for (const auto& [array, accumulator, private_sums] : destinations_) {
    const int64_t count = array.shape.count();
    if (private_sums.size() > 1) merge(static_cast<Cpu&>(backend_), private_sums, count);
    if (accumulator->mode == SumMode::Fixed) {
      run_pass(backend_, count, AddFixedPointTotals<Real>{*accumulator});
    }
  }
}

template <class Real>
void Summation<Real>::narrow() {
  for (const auto& [array, accumulator, private_sums] : destinations_) {
    if (!is_half(array.dtype)) continue;
    run_pass(backend_, array.shape.count(),
             NarrowSums<Real>{accumulator->sums, array.template as<uint16_t>(),
                              array.dtype == Dtype::BFloat16});
  }
}

template class Summation<float>;
template class Summation<double>;

}  // namespace backlit
