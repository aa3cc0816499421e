// Loops for CPU schedules: across threads, and in the processor's best instruction set.
#pragma once

#include <algorithm>

#include "core/backend.h"
#include "core/scalar.h"
#include "core/thread_pool.h"

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__CUDACC__)
#define BACKLIT_CLONES_FOR_AVX2 1
#else
#define BACKLIT_CLONES_FOR_AVX2 0
#endif

namespace backlit {

/// Calls `body(begin, end)` on the consecutive runs of `grain` items that make up [0, count). The
/// runs do not depend on the number of threads.
template <class Body>
void parallel_for(const Cpu& cpu, int64_t count, int64_t grain, const Body& body) {
  const auto run = [&](int64_t task) { body(task * grain, std::min(count, (task + 1) * grain)); };
  const auto call = [](const void* closure, int64_t task) {
    (*static_cast<decltype(run)*>(closure))(task);
  };
  run_tasks(cpu.threads(), divide_up(count, grain), {call, &run});
}

/// Calls `body(i)` for each i in [0, count): light, independent work. CUDA has the same function.
template <class Body>
void for_each(const Cpu& cpu, int64_t count, const Body& body) {
  parallel_for(cpu, count, 8192, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

#if BACKLIT_CLONES_FOR_AVX2

inline bool has_avx2() {
  static const bool found = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                            __builtin_cpu_supports("bmi2");
  return found;
}

template <class Body>
__attribute__((target("avx2,fma,bmi,bmi2"), flatten)) void run_with_avx2(const Body& body) {
  body();
}

#else

inline bool has_avx2() { return false; }

#endif

/// Runs `body()`, compiled a second time for AVX2 where that exists. Both give the same bits.
template <class Body>
void vectorized(const Body& body) {
#if !BACKLIT_CLONES_FOR_AVX2
  body();
#elif defined(BACKLIT_ONLY_AVX2)
  run_with_avx2(body);
#else
  has_avx2() ? run_with_avx2(body) : static_cast<void>(body());
#endif
}

}  // namespace backlit
