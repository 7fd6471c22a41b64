// cuda_tiled_simple: a block's threads share what they load.
//
// Shared memory is a small, fast memory that belongs to one block. The block copies a square tile
// of A and one of B into it, with each thread bringing one float of each. Every float then serves
// `tile` threads, so the loads from global memory fall by that factor.
//
// What limits it: each multiply-add reads shared memory twice, and nothing is multiplied while a
// tile is on its way. Neighbouring threads also read far apart if an operand is transposed.
#include "kernels/gemm.h"
#include "support/arithmetic.h"

namespace mnisttrain {
namespace {

constexpr int kMaxTile = 32;  // a block has at most 1,024 threads

template <int kTile>
__global__ __launch_bounds__(kTile* kTile) void tile_per_block(Product p) {
  __shared__ float a[kTile][kTile], b[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y;
  const int blocks_across = ceil_div(p.n(), kTile);
  const int i = blockIdx.x / blocks_across * kTile + y;
  const int j = blockIdx.x % blocks_across * kTile + x;
  float sum = 0;
  for (int k = 0; k < p.k(); k += kTile) {
    a[y][x] = i < p.m() && k + x < p.k() ? p.a(i, k + x) : 0;  // load
    b[y][x] = k + y < p.k() && j < p.n() ? p.b(k + y, j) : 0;
    __syncthreads();
    for (int step = 0; step < kTile; ++step) sum += a[y][step] * b[step][x];  // multiply
    __syncthreads();
  }
  if (i < p.m() && j < p.n()) p.store(i, j, sum);  // store
}

// The kernel is compiled for each tile size, so that its inner loop unrolls.
template <int kTile = kMaxTile>
auto kernel_for(int tile) -> void (*)(Product) {
  if constexpr (kTile > 1) {
    if (tile < kTile) return kernel_for<kTile - 1>(tile);
  }
  return tile_per_block<kTile>;
}

class CudaTiledSimple final : public Gemm {
 public:
  CudaTiledSimple(cudaStream_t stream, int tile) : stream_(stream), tile_(tile) {
    if (tile > kMaxTile)
      refuse_option(
          "cuda_tiled_simple takes a --tile of at most 32: a block has at most 1,024 threads");
  }

  Facts facts() const override { return {{"tile", std::to_string(tile_)}}; }

 private:
  void multiply(const Product& p) override {
    const int blocks = ceil_div(p.m(), tile_) * ceil_div(p.n(), tile_);
    kernel_for(tile_)<<<blocks, dim3(tile_, tile_), 0, stream_>>>(p);
  }

  cudaStream_t stream_;
  int tile_;
};

}  // namespace

std::unique_ptr<Gemm> make_cuda_tiled_simple(const GemmSetup& setup) {
  return std::make_unique<CudaTiledSimple>(setup.stream, setup.options.tile.value_or(16));
}

}  // namespace mnisttrain
