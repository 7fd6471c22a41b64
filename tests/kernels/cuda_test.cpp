#include "kernels/check.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/tiled/tilings.h"
#include "tests/helpers/backend_test.h"
#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

TEST(CudaRuntime, TellsNoDriverFromAnOldOneFromNoGpu) {
  EXPECT_THAT(explain_no_gpu(cudaErrorInsufficientDriver, 0), HasSubstr("no NVIDIA driver"));
  EXPECT_THAT(explain_no_gpu(cudaErrorInsufficientDriver, 11040),
              AllOf(HasSubstr("too old"), HasSubstr("11.4")));
  EXPECT_THAT(explain_no_gpu(cudaErrorNoDevice, 13000), HasSubstr("sees no GPU"));
}

using CudaTest = BackendTest;

void check_tilings(const Backend& backend,
                   const std::function<std::vector<GemmCase>(const tiled::Tiling&)>& cases_for) {
  for (int tiling = 0; tiling < std::ssize(tiled::kTilings); ++tiling) {
    const std::unique_ptr<Gemm> gemm =
        tiled::make_with_tiling(backend.device->gemm_setup(), tiling);
    if (!gemm) continue;
    EXPECT_EQ(check_gemm(*gemm, *backend.device, cases_for(tiled::kTilings[tiling])).first_failure,
              "")
        << "tiling " << tiling;
  }
}

TEST_P(CudaTest, EveryTilingPassesTheTable) {
  std::vector<GemmCase> cases = gemm_cases();
  std::erase_if(
      cases, [](const GemmCase& c) { return c.shape.m > 1000 || c.values != Values::kIntegers; });
  check_tilings(open(), [&](const tiled::Tiling&) { return cases; });
}

// A whole block and an edge, with every stage of shared memory used twice: few enough for
// racecheck.
TEST_P(CudaTest, EveryTilingReusesItsStages) {
  check_tilings(open(), [](const tiled::Tiling& t) {
    std::vector<GemmCase> cases;
    for (const int op : {0, 1, 2, 3}) {
      for (const Layout layout : {Layout::kPadded, Layout::kMisaligned}) {
        cases.push_back(
            {.shape = {t.rows + 1, t.cols, 2 * t.stages * t.depth - 3, op / 2 == 1, op % 2 == 1},
             .layout = layout});
      }
    }
    return cases;
  });
}

// Right when k and beta are 0, but for the stream it may use.
class ClearsC final : public Gemm {
 public:
  explicit ClearsC(cudaStream_t stream) : stream_(stream) {}

 private:
  void multiply(const Product& p) override {
    cudaMemsetAsync(p.c.data, 0, sizeof(float) * p.m() * p.n(), stream_);
  }

  cudaStream_t stream_;
};

TEST_P(CudaTest, TheCheckCatchesTheWrongStream) {
  const Backend backend = open();
  ClearsC wrong(nullptr);
  ClearsC right(backend.device->gemm_setup().stream);
  EXPECT_EQ(check_gemm(wrong, *backend.device, {{.shape = {4, 4, 0}}}).failed, 1);
  EXPECT_EQ(check_gemm(right, *backend.device, {{.shape = {4, 4, 0}}}).first_failure, "");
}

TEST_P(CudaTest, AMissingGpuIsNamed) {
  EXPECT_THAT(error_of([] { open({.index = 999}); }, Status::kUnavailable),
              HasSubstr("no GPU 999"));
}

INSTANTIATE_TEST_SUITE_P(, CudaTest, testing::Values("cuda_tiled"), backend_name);

}  // namespace
}  // namespace mnisttrain
