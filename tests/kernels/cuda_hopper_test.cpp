// cuda_hopper's own kernels, on the small products too that the backend hands to others.
#include <cmath>

#include "kernels/check/check.h"
#include "kernels/cuda/hopper/launch.h"
#include "tests/helpers/backend_test.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

class HopperTest : public BackendTest {
 protected:
  std::unique_ptr<Gemm> make(Precision precision, int blocks = 100) {
    if (!device_) device_ = open().device;
    return hopper::make_gemm(precision, blocks, device_->gemm_setup().stream);
  }

  void expect_to_pass(const std::vector<GemmCase>& cases, int blocks) {
    for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kBf16}) {
      const auto gemm = make(precision, blocks);
      EXPECT_EQ(check_gemm(*gemm, *device_, cases).first_failure, "") << name_of(precision);
    }
  }

  // A row times a column, at float32 accuracy.
  float dot(const std::vector<float>& row, const std::vector<float>& column) {
    const auto gemm = make(Precision::kFp32);
    const int k = static_cast<int>(row.size());
    const Buffer<float> a(*device_, row), b(*device_, column), c(*device_, 1);
    (*gemm)({{a.data(), 1, k, k}, {b.data(), k, 1, 1}, {c.data(), 1, 1}});
    return c.download()[0];
  }

  std::unique_ptr<Device> device_;
};

TEST_P(HopperTest, PassesTheTableAtEachPrecision) { expect_to_pass(gemm_cases(), 100); }

// Each block makes several tiles, and goes round its stages in each: few enough for racecheck.
TEST_P(HopperTest, ReusesItsStagesFromTileToTile) {
  expect_to_pass({{{130, 260, 500, false, false}, 1, 0, Layout::kPadded},
                  {{257, 129, 500, true, true}, 2, 1, Layout::kMisaligned}},
                 2);
}

// Wide tiles are for bf16, where they take no more rounds. The last one's right half is missing.
TEST_P(HopperTest, MakesWideTiles) {
  const std::vector<GemmCase> cases{{{130, 512, 500, false, false}, 1, 0, Layout::kPadded},
                                    {{257, 250, 70, true, true}, 2, 1, Layout::kMisaligned},
                                    {{100, 300, 200}}};
  const auto gemm = make(Precision::kBf16, 2);
  EXPECT_EQ(check_gemm(*gemm, *device_, cases).first_failure, "");
}

TEST_P(HopperTest, AGraphStillWorksAfterTheScratchMemoryHasGrown) {
  const auto gemm = make(Precision::kFp32);
  const HostProduct host({.shape = {70, 50, 90}});
  const HostProduct::Copy copy = host.copy_to(*device_);
  const Work replay = device_->record([&] { (*gemm)(copy.product); });
  EXPECT_EQ(check_gemm(*gemm, *device_, {{{600, 500, 700}}}).first_failure, "");
  replay();
  EXPECT_EQ(host.judge(copy, Precision::kFp32).failure, "");
}

TEST_P(HopperTest, TellsTheMemoryCheckOfItsScratchMemory) {
  const Backend backend = open();
  EXPECT_GE(backend.gemm->scratch_bytes({2048, 2048, 2048}), 2.0 * sizeof(float) * 2048 * 2048);
  EXPECT_LT(backend.gemm->scratch_bytes({128, 10, 784}), 1e6);
}

TEST_P(HopperTest, TakesValuesFromBothEndsOfFloat32) {
  EXPECT_FLOAT_EQ(dot({3e38F, 1e38F}, {1e-37F, 2e-37F}), 50);
  EXPECT_FLOAT_EQ(dot({0x1p-140F}, {0x1p120F}), 0x1p-20F);
}

// What docs/limits.md says that splitting can and cannot do.
TEST_P(HopperTest, HasTheLimitsOfSplitting) {
  constexpr float kThird = 1.0F / 3;
  EXPECT_FLOAT_EQ(dot({0x1p15F, kThird}, {0, 1}), kThird);
  EXPECT_EQ(dot({0x1p40F, kThird}, {0, 1}), 0);
  std::vector<float> row(65), column(65);  // The large value is now in another slab.
  row.front() = 0x1p40F, row.back() = kThird, column.back() = 1;
  EXPECT_FLOAT_EQ(dot(row, column), kThird);
  EXPECT_TRUE(std::isnan(dot({INFINITY, 1}, {1, 1})));
  EXPECT_TRUE(std::isnan(dot({NAN, 1}, {1, 1})));
}

INSTANTIATE_TEST_SUITE_P(, HopperTest, testing::Values("cuda_hopper"), backend_name);

}  // namespace
}  // namespace mnisttrain
