// cuda_tiled: each thread keeps a tile of C in registers, while asynchronous copies fill shared
// memory for the tiles ahead. Small products get small tiles, so that they reach every
// multiprocessor, and their threads share out k instead (kernel.cuh; tiling.h has the choice).
//
// What limits it: a small product takes one launch and one trip to the L2 cache, whatever its size.
// A large one is bound by the multiply-add units, which share their issue slots with the loads.
#include "kernels/cuda/tiled/kernel.cuh"
#include "kernels/cuda/tiled/register_tile.cuh"

namespace mnisttrain {
namespace tiled {
namespace {

struct Family {
  static constexpr int kOldestArchitecture = 75;

  template <Tiling T, bool kTransposeA, bool kTransposeB>
  using ThreadTile = RegisterTile<T, kTransposeA, kTransposeB>;

  // From small to large. A smaller tile makes more blocks; a larger one uses each loaded value
  // more.
  static constexpr std::array kTilings{
      // tile of a block, of a thread, slices, depth, step, stages, resident
      Tiling{8, 8, 2, 2, 16, 128, 4, 7, 2},  // few cells and a long k, as in an output layer
      Tiling{8, 16, 2, 4, 16, 128, 4, 3, 2},   Tiling{16, 16, 2, 2, 4, 64, 4, 3, 4},
      Tiling{16, 16, 4, 4, 16, 128, 4, 3, 2},  Tiling{32, 32, 2, 2, 1, 16, 4, 2, 4},  // a short k
      Tiling{32, 32, 8, 4, 4, 64, 4, 2, 4},    Tiling{32, 32, 8, 4, 4, 32, 1, 3, 4},
      Tiling{64, 16, 4, 4, 2, 32, 4, 4, 4},     // many rows of a few classes
      Tiling{64, 64, 8, 8, 2, 32, 1, 2, 3},     // the largest that a T4 has room for
      Tiling{128, 128, 8, 16, 2, 16, 1, 3, 1},  // about as many blocks as multiprocessors
      Tiling{128, 128, 8, 8, 1, 32, 1, 2, 2},
  };
};

}  // namespace

Menu cuda_tiled_menu() {
  return {choices_of<Family>(),
          {.multiply_add = 0.0076,
           .shared_read = 0.0126,
           .load = 0.041,
           .partial_sum = 0.156,
           .stage = 307}};
}

}  // namespace tiled

std::unique_ptr<Gemm> make_cuda_tiled(const GemmSetup& setup) {
  return tiled::make_gemm(tiled::cuda_tiled_menu(), setup.stream);
}

}  // namespace mnisttrain
