#include "kernels/check/check_fusion.h"
#include "kernels/cuda/fused/fused.h"
#include "models/model.h"
#include "tests/helpers/backend_test.h"
#include "tests/helpers/cuda_turing.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

constexpr fused::Gpu kH100{132, 227 << 10};
constexpr fused::Gpu kT4{40, 64 << 10};
constexpr fused::Gpu kTinyGpu{3, 64 << 10};

std::string obstacle(const Architecture& model, int batch_size, const fused::Gpu& gpu) {
  return fused::find_obstacle(model.step_shape(batch_size, true), gpu);
}

TEST(FusedPlan, CoversItsRangeWithinTheGpu) {
  for (const int width : {1, 8, 255, 256, 1024, 4096}) {
    for (const int batch_size : {1, 33, 512, 60000}) {
      const Architecture model{{784, width, 64}};
      ASSERT_EQ(obstacle(model, batch_size, kH100), "");
      const fused::Plan plan = fused::make_plan(model.step_shape(batch_size, true), kH100);
      EXPECT_LE(plan.blocks, kH100.multiprocessors);
      EXPECT_LE(plan.shared_bytes, kH100.shared_bytes);
      EXPECT_GT(plan.teams * plan.own_groups * fused::kGroup, width);
      EXPECT_GE(plan.chunks * plan.rows, batch_size);
    }
  }
  EXPECT_EQ(obstacle({{784, 256, 10}}, 128, kT4), "");
}

TEST(FusedPlan, NamesEachLimit) {
  EXPECT_THAT(obstacle({{784, 8, 8, 10}}, 128, kH100), HasSubstr("one hidden layer"));
  EXPECT_THAT(obstacle({{784, 65}}, 128, kH100), HasSubstr("64 classes"));
  EXPECT_THAT(obstacle({{784, 10}}, 200000, kH100), HasSubstr("batches of at most"));
  EXPECT_THAT(obstacle({{784, 400, 10}}, 128, kT4), HasSubstr("at most 399 hidden units"));
  EXPECT_EQ(obstacle({{784, 399, 10}}, 128, kT4), "");
  EXPECT_THAT(obstacle({{65536, 65536, 10}}, 128, kTinyGpu), HasSubstr("65536 inputs do not fit"));
}

// cuda_fused as it would be on another GPU.
struct FusedOn : Fused {
  FusedOn(Device& on, fused::Gpu like, fused::Kernels code = fused::compiled_kernels())
      : device(on), gpu(like), kernels(code) {}

  std::string obstacle(const StepShape& shape) const override {
    return fused::find_obstacle(shape, gpu);
  }
  double bytes(const StepShape& /*shape*/, int /*examples*/) const override { return 0; }
  std::unique_ptr<Steps> make(const StepShape& shape, const StepMemory& memory) const override {
    StepMemory used = memory;
    if (always_sgd) used.parameters.second_moments = nullptr;
    return fused::make_steps(shape, used, device, gpu, kernels);
  }

  Device& device;
  fused::Gpu gpu;
  fused::Kernels kernels;
  bool always_sgd = false;
};

class FusedTest : public BackendTest {
 protected:
  static void expect_to_pass(const Fused& fused, Device& device, int least_cases,
                             const std::vector<StepCase>& cases = step_cases()) {
    const CheckResult result = check_fusion(fused, device, cases);
    EXPECT_EQ(result.first_failure, "");
    EXPECT_GE(result.cases, least_cases);
  }
};

TEST_P(FusedTest, PassesEveryCase) {
  const Backend backend = open();
  expect_to_pass(*backend.fused(), *backend.device, 20);
}

TEST_P(FusedTest, PassesOnAT4sGridWithAT4sCode) {
  if (fused::describe_gpu(0).multiprocessors < kT4.multiprocessors)
    GTEST_SKIP() << "too small a GPU";
  const auto device = open().device;
  expect_to_pass(FusedOn(*device, kT4, turing_fused_kernels()), *device, 20);
}

// Several groups a block, several rows a warp, and moments in global memory: few enough for
// racecheck.
TEST_P(FusedTest, PassesOnASmallGrid) {
  const auto device = open().device;
  expect_to_pass(
      FusedOn(*device, kTinyGpu), *device, 4,
      {{{100, 10}, 200}, {{300, 47}, 20, true}, {{40, 50, 10}, 130}, {{300, 60, 21}, 70, true}});
}

TEST_P(FusedTest, TooManyBlocksAreAnErrorAndNoDeadlock) {
  const auto device = open().device;
  EXPECT_THAT(
      check_fusion(FusedOn(*device, {4000, 64 << 10}), *device, {{{1, 30000, 2}, 1}}).first_failure,
      HasSubstr("all at once"));
}

TEST_P(FusedTest, TheCheckCatchesTheWrongOptimizer) {
  const auto device = open().device;
  FusedOn wrong(*device, kTinyGpu);
  wrong.always_sgd = true;
  EXPECT_EQ(check_fusion(wrong, *device, {{{20, 9, 3}, 32, true}}).failed, 1);
}

INSTANTIATE_TEST_SUITE_P(, FusedTest, testing::Values("cuda_fused"), backend_name);

}  // namespace
}  // namespace mnisttrain
