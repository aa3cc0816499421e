#include "core/arena.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <vector>

namespace backlit {
namespace {

using Sizes = std::vector<std::size_t>;

class ArenaTest : public testing::Test {
 protected:
  /// Takes these buffers, fills each with its number, and returns the sizes that were requested.
  Sizes requests_of(std::uint64_t signature, const Sizes& buffers) {
    std::deque<std::vector<char>> blocks;
    Arena arena([&](std::size_t bytes) { return blocks.emplace_back(bytes).data(); });
    arena.reserve(history.bytes(signature));
    std::vector<char*> taken;
    for (const std::size_t bytes : buffers) {
      taken.push_back(static_cast<char*>(arena.take(bytes)));
      std::fill_n(taken.back(), bytes, static_cast<char>(taken.size()));
    }
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      EXPECT_EQ(std::count(taken[i], taken[i] + buffers[i], i + 1), buffers[i]) << "they overlap";
    }
    history.record(signature, arena.used());

    Sizes requests;
    for (const std::vector<char>& block : blocks) requests.push_back(block.size());
    return requests;
  }

  Arena::History history;
};

TEST_F(ArenaTest, ARepeatedCallMakesOneRequestForWhatItNeeds) {
  EXPECT_EQ(requests_of(7, {4, 256, 300}), (Sizes{4, 256, 300}));
  EXPECT_EQ(requests_of(8, {1000}), Sizes{1000});
  EXPECT_EQ(requests_of(7, {4, 256, 300}), Sizes{256 + 256 + 512});
}

TEST_F(ArenaTest, ACallThatNeedsMoreOrLessThanTheLastIsServedAndRemembered) {
  requests_of(7, {512});
  EXPECT_EQ(requests_of(7, {256, 512, 4}), (Sizes{512, 512, 4}));
  EXPECT_EQ(requests_of(7, {}), Sizes{1024});
  EXPECT_EQ(requests_of(7, {}), Sizes{});
}

TEST_F(ArenaTest, AHugeBufferStaysARequestOfItsOwn) {
  constexpr std::size_t kHuge = std::size_t{33} << 20;
  requests_of(7, {4, kHuge, 4});
  EXPECT_EQ(requests_of(7, {4, kHuge, 4}), (Sizes{512, kHuge}));
}

}  // namespace
}  // namespace backlit
