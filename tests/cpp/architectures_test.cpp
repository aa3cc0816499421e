#include "core/cuda/architectures.h"

#include <gtest/gtest.h>

namespace backlit {
namespace {

TEST(Architectures, PtxServesEveryLaterGpu) {
  for (const char* built : {"86", "86-virtual", "75-real,86"}) {
    for (const int capability : {86, 89, 90, 120}) EXPECT_TRUE(runs_on(built, capability)) << built;
    EXPECT_FALSE(runs_on(built, 80)) << built;
  }
}

TEST(Architectures, MachineCodeServesItsOwnGeneration) {
  EXPECT_TRUE(runs_on("80-real", 89));
  EXPECT_FALSE(runs_on("80-real", 90));
  EXPECT_FALSE(runs_on("89-real", 86));
  EXPECT_FALSE(runs_on("90-real,120-real", 100));
  EXPECT_TRUE(runs_on("100f", 103));
  EXPECT_FALSE(runs_on("100f", 120));
  EXPECT_TRUE(runs_on("100a", 100));
  EXPECT_FALSE(runs_on("100a", 103));
}

TEST(Architectures, TheAdviceFitsTheGpu) {
  EXPECT_EQ(why_not_on("75-real,90", 120), "");
  EXPECT_NE(why_not_on("75-real,90", 61).find("sm_61, which is too old"), std::string::npos);
  EXPECT_NE(why_not_on("75-real,90", 86).find("CUDAARCHS=native"), std::string::npos);
}

}  // namespace
}  // namespace backlit
