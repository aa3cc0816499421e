// Where and how an operator runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace backlit {

enum class Device : std::uint8_t { Cpu, Cuda };

/// A context holds no state of its own: make one per call, or keep one and share it.
struct Context {
  /// Where the call's arrays live.
  Device device = Device::Cpu;

  /// The CUDA device's number.
  int device_index = 0;

  /// The cudaStream_t that takes the work. Operators return without waiting for it.
  void* stream = nullptr;

  /// How many CPU threads to use; 0 is one per core.
  int threads = 0;

  /// Makes every sum bit-identical from run to run, and independent of `threads`.
  bool deterministic = false;

  /// Has operators check their arguments and return, touching no data.
  bool dry_run = false;

  /// Supplies scratch memory on the device, aligned to 16 bytes. It may be reused once the call's
  /// work is done, which on CUDA means by later work on `stream`. Left empty, the memory comes from
  /// `operator new` or from CUDA's stream-ordered pool.
  std::function<void*(std::size_t bytes)> allocate;
};

}  // namespace backlit
