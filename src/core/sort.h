// Radix sort and prefix sums, for both back ends.
#pragma once

#include "core/backend.h"

namespace backlit {

/// `Key` is uint32_t or uint64_t.
template <class Key>
struct Pairs {
  Key* keys;
  uint32_t* values;
};

/// Sorts stably by keys that are below 2^key_bits. The arrays given are overwritten, and the result
/// is either in them or in scratch memory.
template <class Key>
[[nodiscard]] Pairs<Key> sort_pairs(Cpu& cpu, Pairs<Key> pairs, int64_t count, int key_bits);
template <class Key>
[[nodiscard]] Pairs<Key> sort_pairs(Cuda& cuda, Pairs<Key> pairs, int64_t count, int key_bits);

/// sums[i] = terms[0] + ... + terms[i - 1], for uint32_t or int64_t. The two may be one array.
template <class T>
void exclusive_scan(Cpu& cpu, const T* terms, T* sums, int64_t count);
template <class T>
void exclusive_scan(Cuda& cuda, const T* terms, T* sums, int64_t count);

}  // namespace backlit
