// A fixture that feeds operators arrays sprinkled with the worst values there are. Each array is an
// allocation of its own, so under the sanitizers any stray access or undefined conversion fails.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <random>
#include <vector>

#include "backlit/array.h"
#include "backlit/context.h"

namespace backlit {

class Hostile : public testing::Test {
 protected:
  /// Runs `calls` many times on each back end that works on host memory, with new arrays each time.
  /// It expects every output to be written in full, and then lets the same calls run out of
  /// scratch.
  template <class Calls>
  void repeat(const Calls& calls) {
    for (const Device device : kDevices) {
      for (int seed = 0; seed < 24; ++seed) {
        SCOPED_TRACE((device == Device::Cpu ? "CPU, seed " : "CUDA, seed ") + std::to_string(seed));
        start(device, seed, -1);
        calls();
        for (std::size_t i = 0; i < outputs_.size(); ++i) {
          EXPECT_TRUE(is_written(outputs_[i])) << "output " << i;
        }
        if (requests_ == 0) continue;
        start(device, seed, pick(0, requests_ - 1));
        EXPECT_THROW(calls(), std::bad_alloc);
      }
    }
  }

  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  /// Mostly in [low, high].
  Array reals(const Shape& shape, float low = -1, float high = 1) {
    using Limits = std::numeric_limits<float>;
    constexpr std::array kWorst{Limits::quiet_NaN(),
                                Limits::infinity(),
                                Limits::max(),
                                1e19F,
                                3e9F,
                                1e-19F,
                                Limits::denorm_min(),
                                0.0F};
    std::uniform_real_distribution<float> ordinary(low, high);
    return filled<float>(shape, [&] {
      if (pick(0, 24) > 0) return ordinary(random_);
      return kWorst[pick(0, kWorst.size() - 1)] * (pick(0, 1) == 0 ? 1.0F : -1.0F);
    });
  }

  /// Mostly in [0, count).
  Array indices(const Shape& shape, int count) {
    const std::array worst{-1, count, INT32_MAX, INT32_MIN};
    return filled<std::int32_t>(shape, [&] {
      return count > 0 && pick(0, 24) > 0 ? pick(0, count - 1) : worst[pick(0, 3)];
    });
  }

  MutableArray output(const Shape& shape, Dtype dtype = Dtype::Float32) {
    return expect_written(blank(shape, dtype));
  }

  MutableArray expect_written(const MutableArray& array) { return outputs_.emplace_back(array); }

  /// An output that need not be written in full.
  MutableArray blank(const Shape& shape, Dtype dtype) {
    return {allocate(shape.count() * size_of(dtype)), dtype, shape};
  }

  MutableArray gradient_of(const Array& input) {
    return input ? output(input.shape) : MutableArray();
  }

  Context context;

 private:
#if defined(BACKLIT_EMULATED_CUDA)
  static constexpr std::array kDevices{Device::Cpu, Device::Cuda};
#else
  static constexpr std::array kDevices{Device::Cpu};
#endif
  static constexpr std::uint32_t kUnwritten = 0x5a5a5a5a;

  void start(Device device, int seed, int refused_request) {
    outputs_.clear();
    memory_.clear();
    random_.seed(seed);
    requests_ = 0;
    context = {.device = device,
               .threads = 1 + seed % 3,
               .deterministic = seed % 4 == 3,
               .allocate = [this, refused_request](std::size_t bytes) {
                 if (requests_++ == refused_request) throw std::bad_alloc();
                 return allocate(bytes);
               }};
  }

  void* allocate(std::size_t bytes) { return memory_.emplace_back(bytes, kUnwritten % 256).data(); }

  template <class T, class Generate>
  Array filled(const Shape& shape, const Generate& generate) {
    const MutableArray array = blank(shape, dtype_of<T>());
    std::generate_n(array.as<T>(), shape.count(), generate);
    return array;
  }

  static bool is_written(const Array& array) {
    const auto* const words = array.as<std::uint32_t>();
    return std::count(words, words + array.bytes() / 4, kUnwritten) == 0;
  }

  std::mt19937 random_;
  int requests_ = 0;
  std::deque<std::vector<std::uint8_t>> memory_;
  std::vector<MutableArray> outputs_;
};

}  // namespace backlit
