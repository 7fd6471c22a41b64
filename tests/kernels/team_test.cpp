#include "kernels/cpu/runtime/team.h"

#include <gtest/gtest.h>

#include <chrono>

namespace mnisttrain {
namespace {

TEST(Team, RunsEachPartOnceAndReturnsWhenAllAreDone) {
  Team team(5);
  std::vector<int> runs(team.size()), expected(team.size());
  for (int job = 0; job < 20000; ++job) {
    if (job % 5000 == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));  // they doze off
    const int parts = 1 + job % team.size();
    team.run(parts, [&](int part) { ++runs[part]; });
    for (int part = 0; part < parts; ++part) ++expected[part];
    ASSERT_EQ(runs, expected) << "job " << job;
  }
}

TEST(Team, APartsExceptionReachesTheCallerAfterTheOtherParts) {
  Team team(3);
  for (int thrower = 0; thrower <= team.size(); ++thrower) {
    std::atomic<int> ended = 0;
    try {
      team.run(team.size(), [&](int part) {
        std::this_thread::sleep_for(std::chrono::milliseconds(part == thrower ? 1 : 10));
        if (part == thrower) throw std::bad_alloc();
        ++ended;
      });
      EXPECT_EQ(ended, team.size());
    } catch (const std::bad_alloc&) {
      EXPECT_EQ(ended, team.size() - 1);
    }
  }
}

TEST(Team, SleepingThreadsWakeAndTakePart) {
  Team team(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  bool together = false;
  for (int attempt = 0; attempt < 100 && !together; ++attempt) {
    std::vector<std::thread::id> threads(3);
    team.run(3, [&](int part) {
      threads[part] = std::this_thread::get_id();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    });
    together = threads[0] != threads[1] && threads[0] != threads[2] && threads[1] != threads[2];
  }
  EXPECT_TRUE(together);
}

}  // namespace
}  // namespace mnisttrain
