#include "kernels/cuda/fused/kernel.cuh"
#include "kernels/cuda/tiled/kernel.cuh"
#include "kernels/cuda/tiled/register_tile.cuh"
#include "tests/helpers/cuda_turing.h"

namespace mnisttrain {
namespace {

using tiled::Tiling;

// One tiling for each way of loading: as stored, and transposing.
struct TuringFamily {
  static constexpr int kOldestArchitecture = 75;

  template <Tiling T, bool kTransposeA, bool kTransposeB>
  using ThreadTile = tiled::RegisterTile<T, kTransposeA, kTransposeB>;

  static constexpr std::array kTilings{Tiling{32, 16, 4, 4, 8, 64, 4, 4, 2},
                                       Tiling{64, 64, 4, 4, 1, 16, 1, 3, 2}};
};

}  // namespace

tiled::Menu turing_menu() { return {tiled::choices_of<TuringFamily>(), {}}; }

fused::Kernels turing_fused_kernels() { return fused::kernels_of<TuringFamily>(); }

}  // namespace mnisttrain
