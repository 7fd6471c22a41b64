// cuda_dot: a warp a cell. Its 32 lanes each multiply every 32nd pair, and then add up their sums.
// That makes the chain over k 32 times shorter, and gives a small product 32 times the threads.
//
// What limits it: nothing loaded is used twice, and the lanes' reads down a column of B are 32
// separate transactions. It wins only where C has too few cells to occupy the GPU.
#include "kernels/gemm.h"
#include "support/arithmetic.h"

namespace mnisttrain {
namespace {

constexpr int kLanes = 32;
constexpr int kWarps = 8;  // a block

__global__ void cell_per_warp(Product p) {
  const std::ptrdiff_t cell = std::ptrdiff_t{blockIdx.x} * kWarps + threadIdx.y;
  const int i = cell / p.n();
  const int j = cell % p.n();
  if (i >= p.m()) return;
  float sum = 0;
  for (int k = threadIdx.x; k < p.k(); k += kLanes) sum += p.a(i, k) * p.b(k, j);
  for (int step = kLanes / 2; step > 0; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
  if (threadIdx.x == 0) p.store(i, j, sum);
}

class CudaDot final : public Gemm {
 public:
  explicit CudaDot(const GemmSetup& setup) : stream_(setup.stream) {}

 private:
  void multiply(const Product& p) override {
    const int blocks = ceil_div(std::ptrdiff_t{p.m()} * p.n(), kWarps);
    cell_per_warp<<<blocks, dim3(kLanes, kWarps), 0, stream_>>>(p);
  }

  cudaStream_t stream_;
};

}  // namespace

std::unique_ptr<Gemm> make_cuda_dot(const GemmSetup& setup) {
  return std::make_unique<CudaDot>(setup);
}

}  // namespace mnisttrain
