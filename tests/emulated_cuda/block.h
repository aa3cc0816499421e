// Runs a kernel's blocks one after another on the calling thread, with a fiber for each CUDA
// thread. A fiber runs until it must wait for others. Odd blocks run their threads in descending
// order, so a missing barrier gives wrong results whichever way the data flows.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <source_location>
#include <string>

namespace emulated_cuda {

inline constexpr int kWarpSize = 32;

using Site = std::source_location;

/// What the lanes of a warp brought to a collective.
struct Exchange {
  std::array<std::uint64_t, kWarpSize> values;
  std::uint32_t nonzero;  ///< A bit for each lane whose value is not zero.
};

/// Runs `thread` for every thread of the grid. Returns what went wrong, or nothing.
std::string run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
                     const std::function<void()>& thread);

/// Waits for all 32 lanes. The result is valid until the caller's next collective.
const Exchange& exchange(std::uint32_t mask, std::uint64_t value, const Site& site);

struct Tally {
  int votes;
  int threads;
};

/// Waits for all the threads of the block that have not returned, and counts their votes.
Tally barrier(bool vote, const Site& site);

/// Ends the kernel from inside, as a trap does.
[[noreturn]] void fail(const std::string& reason);

}  // namespace emulated_cuda
