#include "kernels/check/check.h"
#include "kernels/cuda/runtime/runtime.h"
#include "kernels/cuda/tiled/menu.h"
#include "models/layered_steps.h"
#include "support/timing.h"
#include "tests/helpers/backend_test.h"
#include "tests/helpers/cuda_turing.h"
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

class TilingTest : public BackendTest {
 protected:
  static std::vector<tiled::Menu> menus() {
    if (GetParam() == "cuda_tiled") return {tiled::cuda_tiled_menu(), turing_menu()};
    return {tiled::cuda_tensor_menu(Precision::kFp32), tiled::cuda_tensor_menu(Precision::kTf32)};
  }

  static void check_tilings(
      int parts, const std::function<std::vector<GemmCase>(const tiled::Tiling&)>& cases_for) {
    const Backend backend = open();
    int tried = 0;
    for (const tiled::Menu& menu : menus()) {
      for (const tiled::Choice& choice : menu.choices) {
        const auto gemm = tiled::make_gemm({.choices = {choice},
                                            .costs = menu.costs,
                                            .precision = menu.precision,
                                            .parts = {parts}},
                                           backend.device->gemm_setup().stream);
        if (!gemm) continue;
        ++tried;
        EXPECT_EQ(check_gemm(*gemm, *backend.device, cases_for(choice.tiling)).first_failure, "")
            << name_of(menu.precision) << " tiling " << &choice - menu.choices.data() << " of "
            << menu.choices.size();
      }
    }
    EXPECT_GT(tried, 0);
  }
};

TEST_P(TilingTest, EveryTilingPassesTheTable) {
  std::vector<GemmCase> cases = gemm_cases();
  std::erase_if(
      cases, [](const GemmCase& c) { return c.shape.m > 1000 || c.values != Values::kIntegers; });
  check_tilings(1, [&](const tiled::Tiling&) { return cases; });
}

// A whole block and an edge, with every stage of shared memory used twice: few enough for
// racecheck.
TEST_P(TilingTest, EveryTilingReusesItsStages) {
  check_tilings(1, [](const tiled::Tiling& t) {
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

// Three parts get unequal numbers of stages, and with a short k some get none.
TEST_P(TilingTest, EveryTilingAddsUpThePartsOfK) {
  check_tilings(3, [](const tiled::Tiling& t) {
    std::vector<GemmCase> cases;
    for (const int op : {0, 1, 2, 3}) {
      for (const int k : {0, t.depth + 1, 4 * t.depth - 3}) {
        cases.push_back({.shape = {t.rows + 1, 2 * t.cols - op, k, op / 2 == 1, op % 2 == 1},
                         .alpha = 2,
                         .beta = op % 2 == 0 ? 0 : -1.0F,
                         .layout = op < 2 ? Layout::kMisaligned : Layout::kPadded});
      }
    }
    return cases;
  });
}

TEST_P(TilingTest, TellsTheMemoryCheckOfThePartsOfK) {
  EXPECT_GE(open().gemm->scratch_bytes({64, 64, 100'000}), 16.0 * sizeof(float) * 64 * 64);
  EXPECT_LT(open().gemm->scratch_bytes({128, 10, 784}), 4e5);
}

TEST_P(CudaTest, TuringsCodeIsWhatTheOldPathsTestsRun) {
  const Backend backend = open();
  const auto* kernel = reinterpret_cast<const void*>(turing_menu().choices[0].kernels[0].function);
  EXPECT_EQ(compiled_architecture(kernel), 75);
  EXPECT_THAT(error_of([&] { require_architecture(80, kernel); }, Status::kUnavailable),
              HasSubstr("needs sm_80"));
}

using PrecisionTest = BackendTest;

TEST_P(PrecisionTest, Tf32MeetsItsOwnBoundButNotThatOfFloat32) {
  const Backend backend =
      builtin_backends().open(GetParam(), {.gemm = {.precision = Precision::kTf32}});
  if (backend.gemm->precision() != Precision::kTf32) GTEST_SKIP() << "this GPU has no TF32";
  const CheckResult result = check_gemm(*backend.gemm, *backend.device);
  EXPECT_EQ(result.first_failure, "");
  EXPECT_GT(result.worst_error, 1e-4);
}

// The table's products are too small for a backend to convert their operands.
TEST_P(PrecisionTest, LargeProductsPassAtEachPrecision) {
  std::vector<GemmCase> cases;
  for (const int op : {0, 1, 2, 3}) {
    cases.push_back({{1030, 1025, 777, op / 2 == 1, op % 2 == 1},
                     2,
                     op == 0 ? 0 : -0.25F,
                     static_cast<Layout>((op + 1) % 3)});
  }
  for (const Precision permitted : {Precision::kFp32, Precision::kTf32, Precision::kBf16}) {
    const Backend backend = builtin_backends().open(GetParam(), {.gemm = {.precision = permitted}});
    const Precision used = backend.gemm->precision();
    const CheckResult result = check_gemm(*backend.gemm, *backend.device, cases);
    EXPECT_LE(used, permitted);
    EXPECT_EQ(result.first_failure, "") << name_of(permitted);
    EXPECT_GT(result.worst_error, traits_of(used).term_error / 16) << "it claims to round more";
  }
}

// Reads the GPU's clock before and after each product, and adds up the differences.
struct Clocked final : Gemm {
  explicit Clocked(Backend& backend)
      : inner(std::move(backend.gemm)),
        stream(backend.device->gemm_setup().stream),
        nanoseconds(*backend.device, 1) {}

  void multiply(const Product& p) override {
    add_clock(nanoseconds.data(), -1, stream);
    (*inner)(p);
    add_clock(nanoseconds.data(), 1, stream);
  }

  std::unique_ptr<Gemm> inner;
  cudaStream_t stream;
  Buffer<std::int64_t> nanoseconds;
};

// `gemm_seconds` comes from replaying the GEMMs alone, and the clock sees them inside the steps.
// The layers are so wide that reading it costs nothing, and the optimizer is a large part of a
// step, so the time of whole steps would not pass. Nor would a miscount of the short last batch.
TEST_P(CudaTest, GemmSecondsAgreeWithTheGpusOwnClock) {
  constexpr int kBatch = 32, kExamples = 3 * kBatch - 1;
  const Architecture model{{4096, 8192, 8192}};
  Backend backend = open();
  Device& device = *backend.device;
  backend.gemm = std::make_unique<Clocked>(backend);
  auto& nanoseconds = dynamic_cast<Clocked&>(*backend.gemm).nanoseconds;
  Network network(model, kBatch, true, backend);
  const Buffer<std::uint8_t> pixels(device, std::size_t{1} * model.inputs());
  const Buffer<int> zeros(device, kExamples);  // as the labels, and as the order
  const Buffer<Update> updates(device, 3);
  LayeredSteps steps(network, device, {pixels.data(), zeros.data()}, kExamples,
                     model.step_shape(kBatch, true));

  std::vector<double> ratios;
  for (int epoch = 0; epoch < 9; ++epoch) {
    steps.restart_timing();
    nanoseconds.zero();
    steps.run({zeros.data(), zeros.size()}, updates.data());
    const double by_the_clock = 1e-9 * static_cast<double>(nanoseconds.download()[0]);
    ratios.push_back(steps.gemm_seconds().value_or(0) / by_the_clock);
  }
  RecordProperty("ratio", std::to_string(median(ratios)));
  EXPECT_NEAR(median(ratios), 1, 0.1);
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

TEST_P(CudaTest, TooManyBytesAreAnErrorAndTheGpuGoesOn) {
  const Backend backend = open();
  EXPECT_THAT(
      error_of([&] { backend.device->allocate(std::size_t{1} << 44); }, Status::kUnavailable),
      HasSubstr("out of memory"));
  EXPECT_EQ(check_gemm(*backend.gemm, *backend.device, {{{3, 4, 5}}}).failed, 0);
}

TEST_P(CudaTest, AMissingGpuIsNamed) {
  EXPECT_THAT(error_of([] { open({.index = 999}); }, Status::kUnavailable),
              HasSubstr("no GPU 999"));
}

INSTANTIATE_TEST_SUITE_P(, TilingTest, testing::Values("cuda_tiled", "cuda_tensor"), backend_name);
INSTANTIATE_TEST_SUITE_P(, PrecisionTest, testing::Values("cuda_tensor", "cuda_hopper", "cublas"),
                         backend_name);
INSTANTIATE_TEST_SUITE_P(, CudaTest, testing::Values("cuda_tiled"), backend_name);

}  // namespace
}  // namespace mnisttrain
