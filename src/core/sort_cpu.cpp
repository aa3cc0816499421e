// A least-significant-digit radix sort. Each pass counts the digits of every run of items, and a
// scan of the counts then tells each run where its items go.
#include <utility>

#include "core/parallel.h"
#include "core/sort.h"

namespace backlit {

template <class Key>
Pairs<Key> sort_pairs(Cpu& cpu, Pairs<Key> pairs, int64_t count, int key_bits) {
  constexpr int kDigitBits = 8;
  constexpr int kDigits = 1 << kDigitBits;
  constexpr int64_t kRun = 32768;
  if (count < 2) return pairs;

  const int64_t runs = divide_up(count, kRun);
  Pairs<Key> other{cpu.scratch<Key>(count), cpu.scratch<uint32_t>(count)};
  auto* slots = cpu.scratch<int64_t>(kDigits * runs);  // By digit, then by run.

  for (int shift = 0; shift < key_bits; shift += kDigitBits) {
    const auto digit = [&](int64_t i) { return (pairs.keys[i] >> shift) % kDigits; };
    parallel_for(cpu, count, kRun, [&](int64_t begin, int64_t end) {
      std::array<int64_t, kDigits> counts{};
      for (int64_t i = begin; i < end; ++i) ++counts[digit(i)];
      for (int d = 0; d < kDigits; ++d) slots[d * runs + begin / kRun] = counts[d];
    });
    exclusive_scan(cpu, slots, slots, kDigits * runs);
    parallel_for(cpu, count, kRun, [&](int64_t begin, int64_t end) {
      std::array<int64_t, kDigits> next{};
      for (int d = 0; d < kDigits; ++d) next[d] = slots[d * runs + begin / kRun];
      for (int64_t i = begin; i < end; ++i) {
        const int64_t slot = next[digit(i)]++;
        other.keys[slot] = pairs.keys[i];
        other.values[slot] = pairs.values[i];
      }
    });
    std::swap(pairs, other);
  }
  return pairs;
}

// One thread keeps up with memory.
template <class T>
void exclusive_scan(Cpu& /*cpu*/, const T* terms, T* sums, int64_t count) {
  T sum = 0;
  for (int64_t i = 0; i < count; ++i) sums[i] = std::exchange(sum, sum + terms[i]);
}

template Pairs<uint32_t> sort_pairs(Cpu&, Pairs<uint32_t>, int64_t, int);
template Pairs<uint64_t> sort_pairs(Cpu&, Pairs<uint64_t>, int64_t, int);
template void exclusive_scan(Cpu&, const uint32_t*, uint32_t*, int64_t);
template void exclusive_scan(Cpu&, const int64_t*, int64_t*, int64_t);

}  // namespace backlit
