// The only file that includes CUB, which is slow to compile.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "core/cuda/launch.cuh"
#include "core/sort.h"

namespace backlit {
namespace {

/// A CUB algorithm is called twice: first to ask how much memory it needs.
template <class Algorithm>
void run_with_scratch(Cuda& cuda, const Algorithm& algorithm) {
  std::size_t bytes = 0;
  check_cuda(algorithm(nullptr, bytes));
  check_cuda(algorithm(cuda.scratch<char>(static_cast<int64_t>(bytes)), bytes));
}

}  // namespace

template <class Key>
Pairs<Key> sort_pairs(Cuda& cuda, Pairs<Key> pairs, int64_t count, int key_bits) {
  if (count < 2 || key_bits == 0) return pairs;
  cub::DoubleBuffer<Key> keys(pairs.keys, cuda.scratch<Key>(count));
  cub::DoubleBuffer<uint32_t> values(pairs.values, cuda.scratch<uint32_t>(count));
  run_with_scratch(cuda, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(memory, bytes, keys, values, count, 0, key_bits,
                                           stream_of(cuda));
  });
  return {keys.Current(), values.Current()};
}

template <class T>
void exclusive_scan(Cuda& cuda, const T* terms, T* sums, int64_t count) {
  if (count == 0) return;
  run_with_scratch(cuda, [&](void* memory, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(memory, bytes, terms, sums, count, stream_of(cuda));
  });
}

template Pairs<uint32_t> sort_pairs(Cuda&, Pairs<uint32_t>, int64_t, int);
template Pairs<uint64_t> sort_pairs(Cuda&, Pairs<uint64_t>, int64_t, int);
template void exclusive_scan(Cuda&, const uint32_t*, uint32_t*, int64_t);
template void exclusive_scan(Cuda&, const int64_t*, int64_t*, int64_t);

}  // namespace backlit
