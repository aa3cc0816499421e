#include <algorithm>
#include <cstring>
#include <thread>

#include "core/pages.h"
#include "core/parallel.h"

namespace backlit {
namespace {

// Below this, waking another thread takes longer than moving the bytes.
constexpr int64_t kBytesPerTask = int64_t{1} << 19;

int core_count() {
  static const int count = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return count;
}

}  // namespace

Cpu::Cpu(const Context& context)
    : Backend(context), threads_(context.threads > 0 ? context.threads : core_count()) {}

Cpu::~Cpu() {
  for (HostBlock& block : owned_) HostBlock::give_back(std::move(block));
}

void* Cpu::allocate(std::size_t bytes) {
  if (context().allocate) return context().allocate(bytes);
  return owned_.emplace_back(HostBlock::take(bytes)).memory.get();
}

void Cpu::fill_bytes(void* to, uint8_t byte, std::size_t bytes) {
  expect_writes(to, bytes);
  parallel_for(*this, static_cast<int64_t>(bytes), kBytesPerTask, [&](int64_t begin, int64_t end) {
    std::memset(static_cast<char*>(to) + begin, byte, end - begin);
  });
}

void Cpu::copy_bytes(void* to, const void* from, std::size_t bytes) {
  expect_writes(to, bytes);
  parallel_for(*this, static_cast<int64_t>(bytes), kBytesPerTask, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin,
                end - begin);
  });
}

}  // namespace backlit
