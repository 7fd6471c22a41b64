// cuda_tiled's arithmetic: a thread multiplies a column of A by a row of B, for one k after
// another, into a tile of C in its registers.
#pragma once

#include "kernels/cuda/tiled/shared_tile.cuh"
#include "kernels/cuda/tiled/tiling.h"

namespace mnisttrain::tiled {

template <Tiling T, bool kTransposeA, bool kTransposeB>
class RegisterTile {
  // A fragment of one k is small enough to leave room for a large tile of C, but it is contiguous
  // only if the tile lies k by k. A fragment of four reads either layout in whole vectors.
  template <int kLines, bool kStoredAlongK>
  using Layout = SharedTile<kLines, T.depth, kStoredAlongK && T.step == 4, kStoredAlongK ? 4 : 0>;
  static_assert(T.step == 1 || T.step == 4);

 public:
  using TileA = Layout<T.rows, !kTransposeA>;
  using TileB = Layout<T.cols, kTransposeB>;
  struct Fragments {
    float a[T.step][T.thread_rows], b[T.step][T.thread_cols];
  };

  // Four consecutive threads form a 2×2 square. Shared memory serves a warp's 16-byte reads in two
  // passes instead of four when neighbours ask for the same address.
  __device__ explicit RegisterTile(int thread)
      : down_(thread / (2 * T.threads_across()) * 2 + thread / 2 % 2),
        across_(thread / 4 % (T.threads_across() / 2) * 2 + thread % 2) {}

  __device__ __forceinline__ void read(const float* a, const float* b, int k, Fragments& to) const {
    Rows::read(a, down_, k, to.a);
    Cols::read(b, across_, k, to.b);
  }

  // Back and forth, so that each multiply-add shares an operand with the one before.
  __device__ __forceinline__ void multiply(const Fragments& f) {
#pragma unroll
    for (int step = 0; step < T.step; ++step) {
#pragma unroll
      for (int i = 0; i < T.thread_rows; ++i) {
#pragma unroll
        for (int n = 0; n < T.thread_cols; ++n) {
          const int j = i % 2 == 0 ? n : T.thread_cols - 1 - n;
          sums[i][j] += f.a[step][i] * f.b[step][j];
        }
      }
    }
  }

  __device__ void end_stage() {}

  // Where sums[i][j] lies in the block's tile.
  __device__ int row(int i) const { return Rows::line(down_, i); }
  __device__ int col(int j) const { return Cols::line(across_, j); }

  float sums[T.thread_rows][T.thread_cols] = {};

 private:
  using Rows = typename TileA::template Share<T.threads_down(), T.thread_rows>;
  using Cols = typename TileB::template Share<T.threads_across(), T.thread_cols>;

  int down_, across_;
};

}  // namespace mnisttrain::tiled
