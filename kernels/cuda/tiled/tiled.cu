// cuda_tiled: the tiles of cuda_registers, in sizes that suit the product, and loaded ahead.
//
// Shared memory has room for several tiles, called stages. The hardware copies the next ones in
// while the threads multiply the oldest. A small product gets small tiles, so that it reaches every
// multiprocessor, and a block's threads then form slices that share out k. If k is long, several
// blocks can also take a part of it each, and a second kernel adds up their results. kernel.cuh has
// the kernel, tiling.h the expected cost of each choice, and menu.cu chooses.
//
// What limits it: a small product takes one launch and one trip to the L2 cache, whatever its size.
// A large one is bound by the multiply-add units, whose instructions take turns with the loads.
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
  // more. With many sizes, one of them gives every multiprocessor about the same number of tiles.
  // clang-format off
  static constexpr std::array kTilings{
      // tile of a block, of a thread, slices, depth, step, stages, resident, percent, floats a copy
      Tiling{  8,   8,  2, 2, 16, 128, 4, 7, 1, 129},  // few elements and a long k: an output layer
      Tiling{ 16,  16,  4, 4,  8,  64, 4, 6, 2, 109},
      Tiling{ 24,  32,  6, 4,  4,  64, 4, 3, 4, 112},
      Tiling{ 32,  32,  2, 2,  1,  16, 4, 2, 4, 112},  // a short k
      Tiling{ 32,  32,  8, 4,  4,  64, 4, 2, 4, 106},
      Tiling{ 64,  16,  4, 4,  2,  32, 4, 4, 4, 111},  // many rows of a few classes
      Tiling{ 32,  64,  8, 8,  4,  32, 1, 3, 3,  94},
      Tiling{ 48,  48,  6, 6,  2,  32, 4, 3, 3, 103},
      Tiling{ 48,  64, 12, 8,  4,  32, 1, 3, 3,  98},
      Tiling{ 64,  64,  8, 4,  1,  16, 1, 4, 4,  88},
      Tiling{ 96,  64, 12, 8,  2,  32, 1, 3, 3,  98},
      Tiling{ 64, 128,  8, 8,  1,  16, 1, 3, 3,  95},
      Tiling{ 80, 128, 10, 8,  1,  16, 1, 3, 3,  98},
      Tiling{128, 128, 16, 8,  2,  32, 1, 3, 1, 103},  // about as many blocks as multiprocessors
      Tiling{128, 128,  8, 8,  1,  32, 1, 2, 2, 101},
      // These always copy single floats, so they can interleave the copies of a misaligned operand
      // too. The others copy such a tile in one burst.
      Tiling{ 48,  64, 12, 8,  4,  32, 1, 3, 3,  96, 1},
      Tiling{ 64,  64,  8, 8,  2,  32, 1, 3, 4,  97, 1},
      Tiling{ 80,  64, 10, 8,  2,  32, 1, 3, 3,  99, 1},
      Tiling{ 96, 128, 12, 8,  1,  16, 1, 3, 2,  99, 1},
  };
  // clang-format on
};

}  // namespace

Menu cuda_tiled_menu() {
  return {.choices = choices_of<Family>(),
          .costs = {.multiply_add = 0.0062,
                    .shared_read = 0.0076,
                    .load = 0.012,
                    .partial_sum = 0.11,
                    .stage = 210,
                    .single_load = 0.019,
                    .misaligned_load = 0.03,
                    .add_launch = 3100,
                    .add_float = 0.28,
                    .wave = 290,
                    .alone = 0.0022},
          .parts = kUsefulParts};
}

}  // namespace tiled

std::unique_ptr<Gemm> make_cuda_tiled(const GemmSetup& setup) {
  return tiled::make_gemm(tiled::cuda_tiled_menu(), setup.stream);
}

}  // namespace mnisttrain
