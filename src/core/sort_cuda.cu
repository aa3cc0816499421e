// The only file that includes CUB, which is slow to compile.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"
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

/// A radix sort takes a dozen launches however few the keys. Up to this many, it is quicker to
/// count for each key those that go before it.
constexpr int kIndexBits = 14;
constexpr int kKeysPerWarp = 8;

template <class Key>
__global__ void place_by_counting_kernel(Pairs<Key> from, Pairs<Key> to, int count) {
  const auto unique = [&](int i) { return uint64_t{from.keys[i]} << kIndexBits | i; };
  const int first = static_cast<int>(global_thread() / warp::kSize) * kKeysPerWarp;
  uint64_t own[kKeysPerWarp];
  int before[kKeysPerWarp] = {};
  BACKLIT_UNROLL
  for (int k = 0; k < kKeysPerWarp; ++k) own[k] = unique(min(first + k, count - 1));
  for (int i = warp::lane(); i < count; i += warp::kSize) {
    const uint64_t other = unique(i);
    BACKLIT_UNROLL
    for (int k = 0; k < kKeysPerWarp; ++k) before[k] += other < own[k] ? 1 : 0;
  }
  BACKLIT_UNROLL
  for (int k = 0; k < kKeysPerWarp; ++k) {
    const int place = warp::sum(before[k]);
    if (warp::lane() != k || first + k >= count) continue;
    to.keys[place] = from.keys[first + k];
    to.values[place] = from.values[first + k];
  }
}

}  // namespace

template <class Key>
Pairs<Key> sort_pairs(Cuda& cuda, Pairs<Key> pairs, int64_t count, int key_bits) {
  if (count < 2 || key_bits == 0) return pairs;
  const Pairs<Key> other{cuda.scratch<Key>(count), cuda.scratch<uint32_t>(count)};
  if (count <= 1 << kIndexBits && key_bits + kIndexBits <= 64) {
    constexpr int kWarps = 4;
    launch(cuda, place_by_counting_kernel<Key>,
           {divide_up(count, kWarps * kKeysPerWarp), kWarps * warp::kSize}, pairs, other,
           static_cast<int>(count));
    return other;
  }
  cub::DoubleBuffer<Key> keys(pairs.keys, other.keys);
  cub::DoubleBuffer<uint32_t> values(pairs.values, other.values);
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
