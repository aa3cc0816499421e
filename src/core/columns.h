// How a CPU schedule runs scalar mathematics on many items at once. It gathers a batch of them into
// columns, one array for each number; a plain loop over the columns then has only arithmetic and
// choices in it, and the compiler makes vector code of that for any instruction set.
#pragma once

#include "core/vec.h"

namespace backlit {

/// Long enough that a column's stores have landed before it is read as vectors; short enough that
/// dozens of columns fit in the first cache.
inline constexpr int kBatchSize = 64;

/// Starts to load a cache line. The address need not be valid.
BACKLIT_HD void prefetch([[maybe_unused]] std::uintptr_t address) {
#if defined(__GNUC__)
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(*-no-int-to-ptr)
  asm volatile("");  // GCC removes the calls to a function that does nothing but prefetch.
#endif
}

template <class T>
class Column {
 public:
  BACKLIT_HD T operator[](int i) const { return values_[i]; }
  BACKLIT_HD void set(int i, T value) { values_[i] = value; }

 private:
  alignas(32) T values_[kBatchSize];
};

template <class T, int N>
class Column<Vec<T, N>> {
 public:
  BACKLIT_HD Vec<T, N> operator[](int i) const {
    Vec<T, N> value;
    BACKLIT_UNROLL
    for (int k = 0; k < N; ++k) value[k] = parts_[k][i];
    return value;
  }

  BACKLIT_HD void set(int i, const Vec<T, N>& value) {
    BACKLIT_UNROLL
    for (int k = 0; k < N; ++k) parts_[k].set(i, value[k]);
  }

 private:
  Column<T> parts_[N];
};

}  // namespace backlit
