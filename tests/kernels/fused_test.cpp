#include <hwy/targets.h>

#include "kernels/check/check_fusion.h"
#include "tests/helpers/backend_test.h"

namespace mnisttrain {
namespace {

void expect_fused_to_pass(int threads, const std::vector<StepCase>& cases) {
  const Backend backend = builtin_backends().open("fused", {{.threads = threads}});
  const CheckResult result = check_fusion(*backend.fused(), *backend.device, cases);
  EXPECT_EQ(result.first_failure, "") << threads << " threads";
  EXPECT_EQ(result.cases, std::ssize(cases));
}

// Around the sizes of tiles and panels, with more classes than a panel is wide.
const std::vector<StepCase> kEdgesOfTiles{{{127, 17, 3}, 127},   {{128, 49, 5}, 128, true},
                                          {{129, 65, 130}, 129}, {{256, 200, 2}, 257, true},
                                          {{300, 131}, 140},     {{900, 16}, 5, true}};

TEST(CpuFused, PassesEveryCase) {
  std::vector<StepCase> cases = SANITIZED ? kEdgesOfTiles : step_cases();
  std::erase_if(cases, [](const StepCase& c) { return c.widths.size() > 3; });  // past its limit
  expect_fused_to_pass(3, cases);
}

// Sixteen is more than most machines have cores, so some of them are never running.
TEST(CpuFused, PassesOnAnyNumberOfThreads) {
  for (const int threads : {1, 2, 16}) expect_fused_to_pass(threads, kEdgesOfTiles);
}

TEST(CpuFused, PassesOnEveryInstructionSetOfThisCpu) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    expect_fused_to_pass(2, kEdgesOfTiles);
  }
  hwy::SetSupportedTargetsForTest(0);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

}  // namespace
}  // namespace mnisttrain
