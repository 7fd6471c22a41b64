#include <hwy/targets.h>

#include <bit>
#include <cstring>

#include "kernels/check.h"
#include "tests/helpers/backend_test.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

using GemmTest = BackendTest;

TEST_P(GemmTest, PassesEveryCase) {
  const Backend backend = open();
  const CheckResult result = check_gemm(*backend.gemm, *backend.device);
  EXPECT_EQ(result.failed, 0) << result.first_failure;
  EXPECT_GT(result.worst_error, 0) << "float32 cannot match float64 on random values";
}

TEST_P(GemmTest, RefusesShapesThatDoNotFit) {
  const Backend backend = open();
  const Product product{{nullptr, 2, 3, 3}, {nullptr, 4, 5, 5}, {nullptr, 2, 5}};
  EXPECT_THAT(error_of([&] { (*backend.gemm)(product); }, Status::kFailed),
              HasSubstr("2x3 by 4x5"));
}

INSTANTIATE_TEST_SUITE_P(, GemmTest, every_gemm_backend(), backend_name);

TEST(Blocked, PassesOnEveryInstructionSetOfThisCpu) {
  std::set<std::string> tested;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    hwy::GetChosenTarget().Update(hwy::SupportedTargets());
    const Backend backend = builtin_backends().open("blocked", {});
    if (!tested.insert(backend.facts().at("simd")).second) continue;
    EXPECT_EQ(check_gemm(*backend.gemm, *backend.device).first_failure, "")
        << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
  EXPECT_GE(tested.size(), hwy::SupportedAndGeneratedTargets().size() > 2 ? 2 : 1);
}

using TileTest = BackendTest;

TEST_P(TileTest, AnyTileSizePasses) {
  std::vector<GemmCase> cases = gemm_cases();
  std::erase_if(cases, [](const GemmCase& c) {
    return c.shape.flops() > 1e5 || c.layout != Layout::kMisaligned;
  });
  for (const int tile : {1, 7, 32}) {
    const Backend backend = builtin_backends().open(GetParam(), {.gemm = {.tile = tile}});
    EXPECT_EQ(backend.facts().at("tile"), std::to_string(tile));
    EXPECT_EQ(check_gemm(*backend.gemm, *backend.device, cases).first_failure, "") << tile;
  }
}

INSTANTIATE_TEST_SUITE_P(, TileTest, testing::Values("blocked_simple", "cuda_tiled_simple"),
                         backend_name);

TEST(Blas, ALibraryThatIsMissingOrNoBlasIsUnavailable) {
  const BackendEntry blas = builtin_backends().find("blas");
  EXPECT_THAT(blas.why_unavailable({.gemm = {.blas = "/nowhere/libblas.so"}}),
              HasSubstr("/nowhere/libblas.so"));
  EXPECT_THAT(blas.why_unavailable({.gemm = {.blas = "libz.so.1"}}),
              HasSubstr("no function sgemm_"));
}

// The check must be able to fail: each of these has one fault that real kernels have.
enum class Fault {
  kNone,
  kSkipsLastK,
  kReadsC,
  kWritesPastRow,
  kReadsPastRow,
  kIgnoresAlpha,
  kTf32
};

class FaultyGemm final : public Gemm {
 public:
  FaultyGemm(Fault fault, Precision claimed) : fault_(fault), claimed_(claimed) {}
  Precision precision() const override { return claimed_; }

 private:
  float input(float x) const {
    return fault_ == Fault::kTf32
               ? std::bit_cast<float>((std::bit_cast<unsigned>(x) + 0x1000) & ~0x1fffU)
               : x;
  }

  void multiply(const Product& p) override {
    for (int i = 0; i < p.m(); ++i) {
      for (int j = 0; j < p.n(); ++j) {
        float sum = fault_ == Fault::kReadsC ? 0 * p.c(i, j) : 0;
        for (int k = 0; k < p.k() - (fault_ == Fault::kSkipsLastK ? 1 : 0); ++k)
          sum += input(p.a(i, k)) * input(p.b(k, j));
        if (fault_ == Fault::kReadsPastRow) sum += 0 * p.a(i, p.k());
        p.store(i, j, fault_ == Fault::kIgnoresAlpha && p.alpha != 0 ? sum / p.alpha : sum);
      }
      if (fault_ == Fault::kWritesPastRow && i == p.m() - 1) p.c(i, p.n()) = 0;
    }
  }

  Fault fault_;
  Precision claimed_;
};

std::string first_failure(Fault fault, int k, Precision claimed = Precision::kFp32) {
  std::vector<GemmCase> cases = gemm_cases();
  std::erase_if(cases, [&](const GemmCase& c) { return c.shape.k != k; });
  FaultyGemm gemm(fault, claimed);
  return check_gemm(gemm, *open_cpu_device({}), cases).first_failure;
}

TEST(Check, CatchesEachFault) {
  EXPECT_EQ(first_failure(Fault::kNone, 13), "");
  EXPECT_THAT(first_failure(Fault::kSkipsLastK, 13), HasSubstr(", not "));
  EXPECT_THAT(first_failure(Fault::kIgnoresAlpha, 13), HasSubstr(", not "));
  EXPECT_THAT(first_failure(Fault::kReadsC, 13), HasSubstr("nan"));
  EXPECT_THAT(first_failure(Fault::kReadsPastRow, 13), HasSubstr("nan"));
  EXPECT_THAT(first_failure(Fault::kWritesPastRow, 13), HasSubstr("outside C"));
  EXPECT_THAT(first_failure(Fault::kTf32, 1031), HasSubstr("norm-wise"));
  EXPECT_EQ(first_failure(Fault::kTf32, 1031, Precision::kTf32), "");
  EXPECT_THAT(first_failure(Fault::kSkipsLastK, 13, Precision::kTf32), HasSubstr(", not "));
}

TEST(Registry, WithTf32AutoTriesThoseThatCanUseItFirst) {
  Registry registry = builtin_backends();
  registry.ranking = {"cuda_tiled", "cublas", "blocked"};
  EXPECT_EQ(registry.ranking_for(Precision::kFp32), registry.ranking);
  EXPECT_THAT(registry.ranking_for(Precision::kTf32),
              ElementsAre("cublas", "cuda_tiled", "blocked"));
}

TEST(Registry, AutoPassesOverWhatIsUnavailable) {
  Registry registry = builtin_backends();
  registry.entries.push_back({"absent", DeviceKind::kCpu, nullptr, "was not built"});
  EXPECT_EQ(registry.open_first({"absent", "naive", "blocked"}, {}).name, "naive");
  EXPECT_THAT(error_of([&] { registry.open("absent", {}); }, Status::kUnavailable),
              AllOf(HasSubstr("absent is unavailable: not built"), HasSubstr("run here: naive")));
}

}  // namespace
}  // namespace mnisttrain
