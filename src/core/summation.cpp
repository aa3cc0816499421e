#include "core/summation.h"

#include "core/parallel.h"
#include "core/summation_passes.h"

namespace backlit {
namespace {

// An atomic float addition on a CPU costs about as much as clearing and merging this many numbers.
constexpr int64_t kElementsPerAtomic = 8;
constexpr int64_t kMaxPrivateBytes = int64_t{1} << 32;

// From this many terms per number on, copies save more than merging them costs: see the workload
// `lowpoly` of benchmarks/mesh.py.
constexpr int64_t kCrowdedTerms = 2048;
constexpr int kCopies = 16;

// Copies that together fit in the processor's cache are cleared at once, which spares each term a
// test.
constexpr int64_t kMostEagerBytes = int64_t{8} << 20;

/// Adds the other threads' sums to the first's. Without `zeros`, all their blocks are set.
template <class Real>
void merge(const Cpu& cpu, const std::vector<Real*>& sums, const LazyZeros* zeros, int64_t count) {
  constexpr int64_t kBlock = LazyZeros::kBlock / sizeof(Real);
  parallel_for(cpu, divide_up(count, kBlock), 32, [&](int64_t begin, int64_t end) {
    for (std::size_t thread = 1; thread < sums.size(); ++thread) {
      for (int64_t block = begin; block < end; ++block) {
        if (zeros != nullptr && zeros[thread].is_set[block] == 0) continue;
        const int64_t last = min(count, (block + 1) * kBlock);
        for (int64_t i = block * kBlock; i < last; ++i) sums[0][i] += sums[thread][i];
      }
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
void Summation<Real>::into(const MutableArray& array, Accumulator<Real>& accumulator) {
  accumulator = {};
  const int64_t count = array ? array.shape.count() : 0;
  if (count == 0) return;

  accumulator.sums = is_half(array.dtype) ? backend_.scratch<Real>(count) : array.as<Real>();
  backend_.fill_bytes(accumulator.sums, 0, count * sizeof(Real));

  Destination& destination =
      destinations_.emplace_back(Destination{array, &accumulator, {}, count});
  if (backend_.context().deterministic) {
    accumulator.mode = SumMode::Measure;
    accumulator.limbs = backend_.zeroed_scratch<int64_t>(count * FixedPoint<Real>::kLimbs);
  } else if (backend_.context().device == Device::Cpu) {
    give_threads_private_sums(destination);
  }
}

template <class Real>
void Summation<Real>::into_copies(const MutableArray& array, Accumulator<Real>& accumulator) {
  const int64_t count = array ? array.shape.count() : 0;
  if (backend_.context().device == Device::Cpu || count == 0 || count > (1 << 20) ||
      terms_ / count < kCrowdedTerms) {
    return into(array, accumulator);
  }
  const int64_t stride = divide_up(count, 32) * 32;  // Whole cache lines.
  into({backend_.scratch<Real>(kCopies * stride), {kCopies * stride}}, accumulator);
  destinations_.back().array = array;
  accumulator.copy_mask = kCopies - 1;
  accumulator.copy_stride = static_cast<int>(stride);
}

template <class Real>
void Summation<Real>::give_threads_private_sums(Destination& destination) {
  const int threads = static_cast<Cpu&>(backend_).threads();
  const int64_t count = destination.count;
  const int64_t bytes = count * int64_t{sizeof(Real)};
  if (count * (threads - 1) > terms_ * kElementsPerAtomic * threads / 2 ||
      bytes * (threads - 1) > kMaxPrivateBytes) {
    return;
  }

  Accumulator<Real>& accumulator = *destination.accumulator;
  if (threads > 2 && bytes * (threads - 1) > kMostEagerBytes) {
    accumulator.zeros = backend_.scratch<LazyZeros>(threads);
  }
  destination.private_sums.push_back(accumulator.sums);
  for (int thread = 1; thread < threads; ++thread) {
    if (accumulator.zeros == nullptr) {
      destination.private_sums.push_back(backend_.zeroed_scratch<Real>(count));
      continue;
    }
    const int64_t blocks = divide_up<int64_t>(bytes, LazyZeros::kBlock);
    Real* sums = backend_.scratch<Real>(blocks * LazyZeros::kBlock / sizeof(Real));
    accumulator.zeros[thread] = {reinterpret_cast<char*>(sums),
                                 backend_.zeroed_scratch<uint8_t>(blocks)};
    destination.private_sums.push_back(sums);
  }
  accumulator.private_sums = destination.private_sums.data();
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
  for (const auto& [array, accumulator, private_sums, count] : destinations_) {
    if (private_sums.size() > 1) {
      merge(static_cast<Cpu&>(backend_), private_sums, accumulator->zeros, count);
    }
    if (accumulator->mode == SumMode::Fixed) {
      run_pass(backend_, divide_up(count, 4), TotalFixedPoint<Real>{*accumulator, count});
    }
  }
}

template <class Real>
void Summation<Real>::store() {
  for (const Destination& destination : destinations_) {
    const MutableArray& array = destination.array;
    if (destination.accumulator->sums == array.data) continue;
    run_pass(backend_, array.shape.count(),
             StoreSums<Real>{*destination.accumulator, array.template as<void>(), array.dtype});
  }
}

template class Summation<float>;
template class Summation<double>;

}  // namespace backlit
