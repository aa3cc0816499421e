#include "block.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <mutex>
#include <new>
#include <sstream>
#include <utility>
#include <vector>

#include "cuda_runtime.h"

namespace backlit {
/// What `dynamic_shared` declares.
alignas(16) thread_local unsigned char block_memory[emulated_cuda::kMaxSharedBytes];
}  // namespace backlit

/// Saves the callee-saved registers on this stack, and restores them from the other.
extern "C" void backlit_switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
  .type backlit_switch_stack, @function
backlit_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace emulated_cuda {
namespace {

constexpr int kSavedRegisters = 6;
constexpr std::size_t kStackBytes = std::size_t{256} << 10;
constexpr std::size_t kPageBytes = 4096;

/// Where some threads meet. A thread that waits here may go on once `round` has moved.
struct Meeting {
  unsigned round = 0;
  int arrived = 0;
  Site site;
  const void* caller = nullptr;
};

struct Warp : Meeting {
  std::array<Exchange, 2>
      exchanges{};  ///< Late lanes still read one while early ones fill the next.
};

struct Fiber {
  void* stack_pointer = nullptr;
  char* stack_top = nullptr;
  const Meeting* waits_at = nullptr;
  unsigned round = 0;
  bool returned = false;

  [[nodiscard]] bool can_run() const {
    return !returned && (waits_at == nullptr || waits_at->round != round);
  }
};

std::string describe(const Site& site, const void* caller) {
  Dl_info library{};
  dladdr(caller, &library);
  std::ostringstream text;
  text << site.file_name() << ':' << site.line() << " (addr2line -Cfpie " << library.dli_fname
       << " 0x" << std::hex
       << static_cast<const char*>(caller) - static_cast<const char*>(library.dli_fbase) - 1 << ')';
  return text.str();
}

class Block {
 public:
  std::string run(unsigned threads, const std::function<void()>& thread) {
    thread_ = &thread;
    fibers_.assign(threads, {});
    warps_.assign((threads + kWarpSize - 1) / kWarpSize, {});
    barrier_ = {};
    votes_ = 0;
    alive_ = static_cast<int>(threads);
    failure_.clear();

    while (alive_ > 0 && failure_.empty()) {
      bool moved = false;
      for (unsigned i = 0; i < warps_.size(); ++i) {
        while (advance_warp(in_order(i, warps_.size()))) moved = true;
      }
      if (!moved && failure_.empty()) failure_ = describe_deadlock();
    }
    for (Fiber& fiber : fibers_) give_back_stack(fiber);
    return failure_;
  }

  const Exchange& exchange(std::uint64_t value, const Site& site, const void* caller) {
    const unsigned lane = threadIdx.x % kWarpSize;
    Warp& warp = warps_[threadIdx.x / kWarpSize];
    Exchange& shared = warp.exchanges[warp.round % 2];
    if (warp.arrived == 0) shared.nonzero = 0;
    shared.values[lane] = value;
    shared.nonzero |= static_cast<std::uint32_t>(value != 0) << lane;

    arrive(warp, site, caller);
    if (warp.arrived == kWarpSize) open(warp);
    suspend();
    return shared;
  }

  Tally barrier(bool vote, const Site& site, const void* caller) {
    votes_ += static_cast<int>(vote);
    arrive(barrier_, site, caller);
    open_barrier_if_complete();
    suspend();
    return tally_;
  }

  [[noreturn]] void fail(const std::string& reason) {
    failure_ = "thread " + std::to_string(threadIdx.x) + " " + reason;
    while (true) suspend();
  }

 private:
  static unsigned in_order(unsigned i, unsigned count) {
    return blockIdx.x % 2 == 0 ? i : count - 1 - i;
  }

  /// Gives a turn to each lane that can run, and says whether there was one.
  bool advance_warp(unsigned warp) {
    bool moved = false;
    for (unsigned i = 0; i < kWarpSize && failure_.empty(); ++i) {
      threadIdx.x = warp * kWarpSize + in_order(i, kWarpSize);
      if (threadIdx.x >= fibers_.size() || !current().can_run()) continue;
      if (current().stack_top == nullptr) start(current());
      backlit_switch_stack(&scheduler_, current().stack_pointer);
      if (current().returned) give_back_stack(current());
      moved = true;
    }
    return moved;
  }

  Fiber& current() { return fibers_[threadIdx.x]; }
  void suspend() { backlit_switch_stack(&current().stack_pointer, scheduler_); }

  /// Lays out a stack as if `enter` had been suspended at its first instruction.
  void start(Fiber& fiber) {
    fiber.stack_top = take_stack();
    auto* const words = reinterpret_cast<void**>(fiber.stack_top);
    words[-1] = nullptr;
    words[-2] = reinterpret_cast<void*>(&enter);
    fiber.stack_pointer = static_cast<void*>(words - 2 - kSavedRegisters);
  }

  static void enter();

  void arrive(Meeting& meeting, const Site& site, const void* caller) {
    if (meeting.arrived++ == 0) {
      meeting.site = site;
      meeting.caller = caller;
    } else if (site.line() != meeting.site.line()) {
      fail("diverged: it reached " + describe(site, caller) + " while others wait at " +
           describe(meeting.site, meeting.caller));
    }
    current().waits_at = &meeting;
    current().round = meeting.round;
  }

  static void open(Meeting& meeting) {
    meeting.arrived = 0;
    ++meeting.round;
  }

  void open_barrier_if_complete() {
    if (barrier_.arrived < alive_) return;
    tally_ = {.votes = std::exchange(votes_, 0), .threads = alive_};
    open(barrier_);
  }

  [[nodiscard]] std::string describe_deadlock() const {
    // A barrier opens once all have come, so some warp is short of lanes.
    unsigned warp = 0;
    while (warps_[warp].arrived == 0) ++warp;
    return "deadlock: only " + std::to_string(warps_[warp].arrived) + " lanes of warp " +
           std::to_string(warp) + " reached " + describe(warps_[warp].site, warps_[warp].caller) +
           "; the others returned or wait at a barrier";
  }

  char* take_stack() {
    if (!spare_stacks_.empty()) {
      char* const top = spare_stacks_.back();
      spare_stacks_.pop_back();
      return top;
    }
    void* const base =
        mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) throw std::bad_alloc();
    mprotect(base, kPageBytes, PROT_NONE);
    // Staggered, or all the stacks would compete for the same cache sets.
    return static_cast<char*>(base) + kStackBytes - stacks_made_++ % 61 * 320;
  }

  void give_back_stack(Fiber& fiber) {
    if (fiber.stack_top != nullptr)
      spare_stacks_.push_back(std::exchange(fiber.stack_top, nullptr));
  }

  const std::function<void()>* thread_ = nullptr;
  void* scheduler_ = nullptr;
  std::vector<Fiber> fibers_;
  std::vector<Warp> warps_;
  Meeting barrier_;
  int votes_ = 0;
  Tally tally_{};
  int alive_ = 0;
  std::string failure_;
  std::vector<char*> spare_stacks_;
  std::size_t stacks_made_ = 0;
};

Block block;
std::mutex one_kernel_at_a_time;

void Block::enter() {
  (*block.thread_)();
  block.current().returned = true;
  --block.alive_;
  block.open_barrier_if_complete();
  block.suspend();
}

}  // namespace

std::string run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
                     const std::function<void()>& thread) {
  const std::scoped_lock turn(one_kernel_at_a_time);
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    std::memset(backlit::block_memory, kPoison, shared_bytes);
    const std::string failure = block.run(threads, thread);
    if (!failure.empty()) return "block " + std::to_string(blockIdx.x) + ": " + failure;
  }
  return {};
}

const Exchange& exchange(std::uint32_t mask, std::uint64_t value, const Site& site) {
  if (mask != ~0U) block.fail("named only some lanes; collectives are emulated for full warps");
  return block.exchange(value, site, __builtin_return_address(0));
}

Tally barrier(bool vote, const Site& site) {
  return block.barrier(vote, site, __builtin_return_address(0));
}

void fail(const std::string& reason) { block.fail(reason); }

}  // namespace emulated_cuda
