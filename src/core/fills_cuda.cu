// Filling and copying device memory.
#include "core/cuda/launch.cuh"
#include "core/vec.h"

namespace backlit {
namespace {

using Piece = Vec4<uint32_t>;

constexpr std::size_t kMostFills = 8;

/// Past this, the launch hardly counts and the runtime's own routines are as quick.
constexpr std::size_t kSmallBytes = std::size_t{4} << 20;

/// A thread takes the same piece of each fill.
struct RunFills {
  Cuda::Fill fills[kMostFills];

  BACKLIT_HD void operator()(int64_t piece) const {
    const std::size_t first = piece * sizeof(Piece);
    BACKLIT_UNROLL
    for (const auto& [to, from, bytes, byte] : fills) {
      if (first + sizeof(Piece) <= bytes) {
        const uint32_t word = 0x01010101U * byte;
        store_row(static_cast<uint32_t*>(to), piece,
                  from != nullptr ? load_row<4>(static_cast<const uint32_t*>(from), piece)
                                  : Piece{word, word, word, word});
        continue;
      }
      BACKLIT_DO_NOT_UNROLL
      for (std::size_t i = first; i < bytes; ++i) {
        static_cast<uint8_t*>(to)[i] =
            from != nullptr ? static_cast<const uint8_t*>(from)[i] : byte;
      }
    }
  }
};

bool is_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % sizeof(Piece) == 0;
}

}  // namespace

void Cuda::fill_bytes(void* to, uint8_t byte, std::size_t bytes) {
  if (bytes == 0 || put_off({to, nullptr, bytes, byte})) return;
  check_cuda(cudaMemsetAsync(to, byte, bytes, stream_of(context())));
}

void Cuda::copy_bytes(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0 || put_off({to, from, bytes, 0})) return;
  check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_of(context())));
}

bool Cuda::put_off(const Fill& fill) {
  if (fill.bytes > kSmallBytes || !is_aligned(fill.to) || !is_aligned(fill.from)) return false;
  if (waiting_.size() == kMostFills) start_fills();
  waiting_.push_back(fill);
  return true;
}

void Cuda::start_fills() const {
  if (waiting_.empty()) return;
  RunFills body{};
  std::size_t longest = 0;
  for (std::size_t i = 0; i < waiting_.size(); ++i) {
    body.fills[i] = waiting_[i];
    longest = max(longest, waiting_[i].bytes);
  }
  waiting_.clear();
  for_each(*this, static_cast<int64_t>(divide_up(longest, sizeof(Piece))), body);
}

}  // namespace backlit
