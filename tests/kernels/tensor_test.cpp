#include "kernels/cpu/tensor/tensor.h"

#include <bit>

#include "kernels/check/check.h"
#include "tests/helpers/backend_test.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

// What the matrix unit's instruction does, so that all around it is tested on any CPU.
void stand_in_for_amx(const tensor::Tile* a, const tensor::Tile* b, int blocks,
                      tensor::Ahead /*ahead*/, tensor::Sums& sums) {
  const auto half = [](std::uint32_t word, int which) {
    return std::bit_cast<float>(word >> 16 * which << 16);
  };
  for (int i = 0; i < tensor::kBlock; ++i) {
    for (int j = 0; j < tensor::kBlock; ++j) {
      float sum = 0;
      for (int k = 0; k < tensor::kBlock * blocks; ++k) {
        const int tile = k / 32 * 2, pair = k / 2 % 16;
        sum += half(a[tile + i / 16].words[i % 16][pair], k % 2) *
               half(b[tile + j / 16].words[pair][j % 16], k % 2);
      }
      sums[i][j] = sum;
    }
  }
}

void expect_tensor_to_pass(tensor::Kernel* kernel, std::size_t every) {
  std::vector<GemmCase> cases;
  const std::vector<GemmCase> table = gemm_cases();
  for (std::size_t i = 0; i < table.size(); i += every) cases.push_back(table[i]);
  // Several passes over k, and several groups of B's strips.
  for (const int op : {0, 1, 2, 3})
    cases.push_back(
        {{33, 900, 1100, op / 2 == 1, op % 2 == 1}, 2, -0.25, Layout::kDense, Values::kIntegers});
  const auto device = open_cpu_device({.threads = 3});
  const CheckResult result =
      check_gemm(*tensor::make_gemm(kernel, *device->gemm_setup().team), *device, cases);
  EXPECT_EQ(result.first_failure, "");
  EXPECT_GT(result.worst_error, 1e-4) << "bfloat16 cannot be as exact as float32";
}

TEST(Tensor, PassesOnAStandInForTheMatrixUnit) {
  expect_tensor_to_pass(stand_in_for_amx, SANITIZED ? 31 : 7);
}

TEST(Tensor, PassesOnAmx) {
  if (tensor::amx_kernel() == nullptr) GTEST_SKIP() << "no AMX";
  expect_tensor_to_pass(tensor::amx_kernel(), 1);
}

TEST(Tensor, PassesOnAvx512Bf16) {
  if (tensor::avx512_bf16_kernel() == nullptr) GTEST_SKIP() << "no AVX512-BF16";
  expect_tensor_to_pass(tensor::avx512_bf16_kernel(), 1);
}

TEST(Tensor, RoundsToTheNearestAndKeepsNan) {
  const std::vector<float> values{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1.1p-8F,
                                  std::bit_cast<float>(0x7fffffffU), -INFINITY};
  tensor::Tile tile{};
  tensor::pack_tile({values.data(), 1, 5, 5}, 0, 0, false, tile);
  EXPECT_THAT(std::vector(tile.words[0], tile.words[0] + 6),
              testing::ElementsAre(0x3f80, 0x3f82, 0x3f81, 0x7fc0, 0xff80, 0));
}

TEST(Tensor, RunsOnlyInBfloat16AndOnlyWithTheInstructions) {
  const Registry registry = builtin_backends();
  const BackendOptions bf16{.gemm = {.precision = Precision::kBf16}};
  const std::string reason = registry.find("tensor").why_unavailable(bf16);
  EXPECT_TRUE(reason.empty() ||
              (reason.starts_with("it needs AMX") && tensor::amx_kernel() == nullptr))
      << reason;
  EXPECT_THAT(registry.find("tensor").why_unavailable(),
              HasSubstr(reason.empty() ? "--precision bf16" : reason));
  EXPECT_EQ(registry.open_first({"tensor", "sparse"}, {}).name, "sparse");
  EXPECT_EQ(registry.open_first({"tensor", "sparse"}, bf16).name,
            reason.empty() ? "tensor" : "sparse");
}

}  // namespace
}  // namespace mnisttrain
