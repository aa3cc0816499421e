// The emulation must find the faults that it is there for. This also tests the warp helpers,
// and the fills that wait for a launch.
#include <gtest/gtest.h>

#include <numeric>

#include "core/cuda/launch.cuh"
#include "core/cuda/warp.cuh"

namespace backlit {
namespace {

__global__ void count_by_remainder(int* counts) {
  const int remainder = threadIdx.x % 3;
  const warp::Peers peers(remainder, threadIdx.x < 50);
  const int count = peers.sum(1);
  if (peers.leads()) atomicAdd(counts + remainder, count);
}

template <bool kWithBarrier>
__global__ void read_first_thread(int* values) {
  int* const shared = dynamic_shared<int>();
  if (threadIdx.x == 0) *shared = 7;
  if (kWithBarrier) __syncthreads();
  values[global_thread()] = *shared;
}

__global__ void leave_early() {
  if (warp::lane() < 5) warp::sync();
}

__global__ void diverge() {
  if (warp::lane() < 5) warp::sync();
  else warp::any(true);
}

class Emulation : public testing::Test {
 protected:
  std::string failure_of(void (*kernel)()) {
    try {
      launch(cuda, kernel, {1, 64});
    } catch (const Error& error) {
      return error.what();
    }
    return {};
  }

  Context context{.device = Device::Cuda};
  Cuda cuda{context};
};

TEST_F(Emulation, SumsAcrossPeers) {
  int* const counts = cuda.zeroed_scratch<int>(3);
  launch(cuda, count_by_remainder, {2, 64}, counts);
  EXPECT_EQ(std::vector(counts, counts + 3), (std::vector{34, 34, 32}));
}

TEST_F(Emulation, ShowsAMissingBarrier) {
  int* const values = cuda.scratch<int>(128);
  launch(cuda, read_first_thread<true>, {2, 64, sizeof(int)}, values);
  EXPECT_EQ(std::count(values, values + 128, 7), 128);
  launch(cuda, read_first_thread<false>, {2, 64, sizeof(int)}, values);
  EXPECT_LT(std::count(values, values + 128, 7), 128);
}

TEST_F(Emulation, ReportsCollectivesThatSomeLanesMiss) {
  EXPECT_TRUE(failure_of(leave_early).starts_with("CUDA: block 0: deadlock: only 5 lanes"));
  EXPECT_TRUE(failure_of(diverge).starts_with("CUDA: block 0: thread 5 diverged"));
}

TEST_F(Emulation, RunsFillsOfAnyLengthAndAlignmentByTheNextLaunch) {
  constexpr int kSlot = 64;
  std::vector<uint8_t> source(kSlot);
  std::iota(source.begin(), source.end(), 100);
  std::vector<uint8_t> filled(std::size_t{40} * kSlot, 99);
  std::vector<uint8_t> expected = filled;
  for (int length = 0; length < 40; ++length) {
    const int first = length * kSlot + (length % 7 == 6 ? 4 : 0);
    if (length % 3 == 0) {
      cuda.copy_bytes(&filled[first], source.data(), length);
      std::copy_n(source.begin(), length, &expected[first]);
    } else {
      cuda.fill_bytes(&filled[first], length, length);
      std::fill_n(&expected[first], length, length);
    }
  }
  launch(cuda, read_first_thread<true>, {1, 1, sizeof(int)}, cuda.scratch<int>(1));
  EXPECT_EQ(filled, expected);
}

TEST_F(Emulation, PoisonsAndGuardsScratch) {
  EXPECT_TRUE(std::isnan(*cuda.scratch<float>(1)));
  EXPECT_DEATH(Cuda(context).scratch<char>(3)[3] = 0, "wrote outside 3 bytes");
}

}  // namespace
}  // namespace backlit
