// Users' CUDA kernels: their forms, their bugs and their accidents.
#include "tests/helpers/own_kernels.h"

namespace mnisttrain {
namespace {

const std::string kCell = R"(
__global__ void cell(const float* A, const float* B, float* C, int M, int N, int K) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= M || j >= K) return;
  float s = 0;
  for (int p = 0; p < N; p++) s += A[i * N + p] * B[p * K + j];
  C[i * K + j] = s;
}
)";

const std::string kLaunch =
    "cell<<<dim3((K + 15) / 16, (M + 15) / 16), dim3(16, 16)>>>(A, B, C, M, N, K);";

std::string solve(const std::string& body, const std::string& kernel = kCell) {
  return "#include <cassert>\n" + kernel +
         "extern \"C\" void solve(const float* A, const float* B, float* C, int M, int N, int K) "
         "{\n" +
         body + "\n}\n";
}

std::vector<OwnKernel> cuda_forms() {
  return {
      {"tutorial.cu",
       kCell + "void reference(const float* a, const float* b, float* c, int m, int n, int k) {}",
       "cell(A, B, C, m, k, n), row-major"},
      {"judge.cu",
       solve("assert(cudaMemset(C, 0, 4 * M * K) == cudaSuccess);" + kLaunch +
             "assert(cudaDeviceSynchronize() == cudaSuccess);"),
       "solve(A, B, C, m, k, n)"},
      {"x_rows.cu", R"(
__global__ void sgemm(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
  const uint x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= M || y >= N) return;
  float s = 0;
  for (int p = 0; p < K; p++) s += A[x * K + p] * B[p * N + y];
  C[x * N + y] = alpha * s + beta * C[x * N + y];
})",
       "with x along the rows"},
      {"tiles.cu", R"(// mnisttrain: --function tiles<8,4> --block 32:8x4 --pad 8
template <int W, int H> __global__ void __launch_bounds__(32) tiles(float* a, float* b, float* c, int n) {
  int i = blockIdx.y * H + threadIdx.x / W, j = blockIdx.x * W + threadIdx.x % W;
  c[i * n + j] = 0;
  for (int p = 0; p < n; p++) c[i * n + j] += a[i * n + p] * b[p * n + j];
})",
       "each for 8×4 cells"},
      {"copies.cu",
       solve("float* to = C; cudaMalloc(&C, 4 * M * K);" + kLaunch +
             "cudaMemcpy(to, C, 4 * M * K, cudaMemcpyDeviceToHost); cudaFree(C);"),
       "solve(", "it calls cudaFree"},
      {"side_stream.cu",
       solve(
           "static cudaStream_t s; if (!s) cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking);" +
           replace_all(kLaunch, ">>>", ", 0, s>>>")),
       "solve(", "it calls cudaStreamCreateWithFlags"},
      {"own_form.cu", R"(
__global__ void cell(mnisttrain::Product p) {
  float s = 0;
  for (int k = 0; k < p.k(); k++) s += p.a(blockIdx.x, k) * p.b(k, blockIdx.y);
  p.store(blockIdx.x, blockIdx.y, s);
}
void multiply(const mnisttrain::Product& p, cudaStream_t stream) { cell<<<dim3(p.m(), p.n()), 1, 0, stream>>>(p); }
)",
       "own form"},
  };
}

std::vector<OwnKernel> cuda_faults() {
  const auto changed = [](const std::string& from, const std::string& to) {
    return solve(kLaunch, replace_all(kCell, from, to));
  };
  return {
      {"right.cu", solve(kLaunch), "passed "},
      {"small_grid.cu", solve(replace_all(kLaunch, "(K + 15)", "K")), "wrong missing_columns",
       "--pad 16"},
      {"no_bounds.cu", changed("i >= M || ", ""), "wrong out_of_bounds", "writes outside C"},
      {"reads_past.cu", changed("p < N", "p <= N"), "wrong out_of_bounds", "reads outside A"},
      {"flips_b.cu", changed("B[p * K + j]", "B[j * N + p]"), "wrong transposed_operand",
       "takes B"},
      {"faults.cu", changed("C[i * K + j]", "C[i * K + j + (1L << 40)]"), "crashed out_of_bounds",
       "none of its matrices"},
      // It gives up by itself, after a few seconds.
      {"hangs.cu",
       changed("float s = 0;",
               "float s = 0; for (auto t = clock64(); M == 1 && clock64() - t < 5e9;) {}"),
       "timed_out other", "1×1 times 1×1"},
  };
}

class OnGpu : public OwnKernelsTest {
  void SetUp() override {
    const Outcome outcome = run_here({"check", "--gemm", "cuda_naive", "--shapes", "1x1x1"});
    if (outcome.status == 0) return;
    ASSERT_NE(environment("MNISTTRAIN_REQUIRE_GPU"), "1") << outcome.err;
    GTEST_SKIP() << outcome.err;
  }
};

using OwnCudaForms = OnGpu;
TEST_P(OwnCudaForms, LoadAndTrain) {
  expect_to_train_as_naive_does(GetParam());
  EXPECT_EQ(train(GetParam().file, {"--no-check"}).status, 0);
}
INSTANTIATE_TEST_SUITE_P(, OwnCudaForms, testing::ValuesIn(cuda_forms()), kernel_name);

using OwnCudaFaults = OnGpu;
TEST_P(OwnCudaFaults, AreDiagnosed) { expect_diagnosis(GetParam(), {"--timeout", "1"}); }
INSTANTIATE_TEST_SUITE_P(, OwnCudaFaults, testing::ValuesIn(cuda_faults()), kernel_name);

}  // namespace
}  // namespace mnisttrain
