#define MNISTTRAIN_HAS_B128 0  // as with the oldest toolkits

#include "kernels/cuda/fused/kernel.cuh"
#include "kernels/cuda/tiled/kernel.cuh"
#include "kernels/cuda/tiled/register_tile.cuh"
#include "tests/helpers/cuda_turing.h"

namespace mnisttrain {
namespace {

using tiled::Tiling;

// The tilings load as stored, transposing, with more threads than pieces, and in single floats.
struct TuringFamily {
  static constexpr int kOldestArchitecture = 75;

  template <Tiling T, bool kTransposeA, bool kTransposeB>
  using ThreadTile = tiled::RegisterTile<T, kTransposeA, kTransposeB>;

  static constexpr std::array kTilings{
      Tiling{32, 16, 4, 4, 8, 64, 4, 4, 2}, Tiling{64, 64, 4, 4, 1, 16, 1, 3, 2},
      Tiling{32, 32, 2, 2, 1, 16, 4, 2, 4}, Tiling{32, 32, 4, 4, 2, 16, 1, 3, 2, 100, 1}};
};

__global__ void stamp_kernel(std::int64_t* total, int sign) {
  std::int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  *total += sign * now;
}

}  // namespace

void add_clock(std::int64_t* total, int sign, cudaStream_t stream) {
  stamp_kernel<<<1, 1, 0, stream>>>(total, sign);
}

tiled::Menu turing_menu() { return {tiled::choices_of<TuringFamily>(), {}}; }

fused::Kernels turing_fused_kernels() { return fused::kernels_of<TuringFamily>(); }

}  // namespace mnisttrain
