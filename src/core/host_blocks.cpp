#include "core/host_blocks.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <new>

namespace backlit {
namespace {

constexpr std::align_val_t kCacheLine{64};

// `malloc` keeps smaller ones by itself.
constexpr std::size_t kLeastKept = std::size_t{1} << 17;
constexpr std::size_t kMostBytes = std::size_t{1} << 30;
constexpr std::size_t kMostBlocks = 128;

/// Its mutex is only ever tried, since a fork may have left it locked.
struct Kept {
  std::mutex mutex;
  std::deque<HostBlock> blocks;  ///< The oldest first.
  std::size_t bytes = 0;

  static Kept& instance() {
    static auto* const kept = new Kept;  // Other threads may still be at work on exit.
    return *kept;
  }

  HostBlock remove(const std::deque<HostBlock>::iterator& place) {
    HostBlock block = std::move(*place);
    blocks.erase(place);
    bytes -= block.bytes;
    return block;
  }
};

}  // namespace

void HostBlock::Free::operator()(void* memory) const { ::operator delete(memory, kCacheLine); }

HostBlock HostBlock::take(std::size_t bytes) {
  Kept& kept = Kept::instance();
  if (const std::unique_lock lock(kept.mutex, std::try_to_lock); lock && bytes >= kLeastKept) {
    const auto fits = [&](const HostBlock& b) { return b.bytes >= bytes && b.bytes / 2 < bytes; };
    if (const auto found = std::ranges::find_if(kept.blocks, fits); found != kept.blocks.end()) {
      return kept.remove(found);
    }
  }
  return {{::operator new(bytes, kCacheLine), Free{}}, bytes};
}

void HostBlock::give_back(HostBlock block) {
  Kept& kept = Kept::instance();
  const std::unique_lock lock(kept.mutex, std::try_to_lock);
  if (!lock || block.bytes < kLeastKept || block.bytes > kMostBytes / 4) return;
  kept.bytes += block.bytes;
  kept.blocks.push_back(std::move(block));
  while (kept.bytes > kMostBytes || kept.blocks.size() > kMostBlocks) {
    kept.remove(kept.blocks.begin());
  }
}

}  // namespace backlit
