// Serves a call's scratch from one block, since asking a framework for memory costs about as much
// as a launch. No operator waits for the device, so what it takes there follows from its sizes
// alone: the block is as large as the last such call needed, and no larger.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace backlit {

class Arena {
 public:
  /// The bytes that recent calls took, by a hash of all that decides it. A call that is forgotten,
  /// or mistaken for another, only makes more requests.
  class History {
   public:
    [[nodiscard]] std::size_t bytes(std::uint64_t signature) const {
      const Entry& entry = entries_[signature % entries_.size()];
      return entry.signature == signature ? entry.bytes : 0;
    }

    void record(std::uint64_t signature, std::size_t bytes) {
      if (bytes > 0 || this->bytes(signature) > 0)
        entries_[signature % entries_.size()] = {signature, bytes};
    }

   private:
    struct Entry {
      std::uint64_t signature;
      std::size_t bytes;
    };

    std::array<Entry, 4093> entries_{};
  };

  explicit Arena(std::function<void*(std::size_t bytes)> allocate)
      : allocate_(std::move(allocate)) {}

  /// Takes the block, before any `take`.
  void reserve(std::size_t bytes) {
    if (bytes > 0) block_ = static_cast<char*>(allocate_(bytes));
    capacity_ = bytes;
  }

  /// From the block, or once that is used up by a request of its own.
  void* take(std::size_t bytes) {
    if (bytes > kLargestPiece) return allocate_(bytes);
    const std::size_t start = used_;
    used_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return used_ <= capacity_ ? block_ + start : allocate_(bytes);
  }

  /// The size of a block that would have served every `take` of a piece so far.
  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  /// A larger buffer takes longer to write than to ask for. Asked for alone, it fits the block that
  /// the framework kept from the first call, which would otherwise lie idle beside the arena.
  static constexpr std::size_t kLargestPiece = std::size_t{32} << 20;
  /// That of `cudaMalloc`.
  static constexpr std::size_t kAlignment = 256;

  std::function<void*(std::size_t)> allocate_;
  char* block_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
};

}  // namespace backlit
