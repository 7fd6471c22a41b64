// The kernel of cuda_tiled, for any tiling. It has the three steps of the textbook tiled kernel:
//
//   load      tiles of A and B into shared memory, asynchronously and several tiles ahead
//   multiply  fragments of them, each thread into its own register tile of C
//   store     the block's tile of C, summing the slices that shared out k
#pragma once

#include <algorithm>

#include "kernels/cuda/async_copy.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/tiled/tilings.h"
#include "kernels/gemm.h"
#include "support/arithmetic.h"

namespace mnisttrain::tiled {

// One operand's tile in shared memory: kSize rows of A or columns of B ("lines"), by the depth. It
// keeps the layout of global memory, since an asynchronous copy cannot transpose. Either way a
// thread reads its kOwned lines four floats at a time, and without bank conflicts.
template <Tiling T, int kSize, int kOwned, bool kAlongK>
struct SharedTile {
  static constexpr int kOwners = kSize / kOwned;
  static constexpr int kHeight = kAlongK ? kSize : T.depth;
  static constexpr int kWidth = kAlongK ? T.depth : kSize;
  static constexpr int kPitch = kWidth + (kAlongK ? 4 : 0);  // shifts each line by four banks
  static constexpr int kFloats = kHeight * kPitch;
  static_assert(kOwned % 4 == 0 && kOwners % 2 == 0 && T.depth % 8 == 0);

  // The i-th line of an owner. Neighbouring owners read neighbouring lines, or runs of four.
  static __device__ int line(int owner, int i) {
    return kAlongK ? i * kOwners + owner : (i / 4 * kOwners + owner) * 4 + i % 4;
  }

  // `x` is [lines, k], from this tile's first line on.
  static __device__ __forceinline__ void load(float* tile, const Operand& x, int k) {
    using Copy = TileCopy<kHeight, kWidth, kPitch, T.threads()>;
    const bool aligned = (reinterpret_cast<std::uintptr_t>(x.data) % 16 | x.stride % 4) == 0;
    if (kAlongK) return Copy::start(tile, x.data + k, x.stride, x.rows, x.cols - k, aligned);
    Copy::start(tile, x.data + k * x.stride, x.stride, x.cols - k, x.rows, aligned);
  }

  // An owner's lines at k, k + 1, k + 2 and k + 3.
  static __device__ __forceinline__ void read(const float* tile, int owner, int k,
                                              float (&fragment)[4][kOwned]) {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      if constexpr (kAlongK) {
        const float4 v = *reinterpret_cast<const float4*>(tile + line(owner, i) * kPitch + k);
        fragment[0][i] = v.x, fragment[1][i] = v.y, fragment[2][i] = v.z, fragment[3][i] = v.w;
      } else {
        const int step = i / (kOwned / 4), run = i % (kOwned / 4) * 4;
        const float4 v =
            *reinterpret_cast<const float4*>(tile + (k + step) * kPitch + line(owner, run));
        float* four = fragment[step] + run;
        four[0] = v.x, four[1] = v.y, four[2] = v.z, four[3] = v.w;
      }
    }
  }
};

template <Tiling T, bool kTransposeA, bool kTransposeB>
struct Block {
  using TileA = SharedTile<T, T.rows, T.thread_rows, !kTransposeA>;
  using TileB = SharedTile<T, T.cols, T.thread_cols, kTransposeB>;
  static constexpr int kStageFloats = TileA::kFloats + TileB::kFloats;
  static constexpr int kSumFloats = T.slices * T.rows * T.cols;
  static constexpr int kSharedBytes = sizeof(float) * std::max(T.stages * kStageFloats, kSumFloats);
  static constexpr int kSliceDepth = T.depth / T.slices;
  static_assert(kSliceDepth % 4 == 0 && T.stages >= 2);

  Product p;  // from this block's first cell of C on
  float* shared;
  int slice, down, across;  // this thread's place
  float sums[T.thread_rows][T.thread_cols] = {};

  __device__ Block(const Product& whole, float* shared_memory) : shared(shared_memory) {
    const int blocks_across = ceil_div(whole.n(), T.cols);
    const int i = blockIdx.x / blocks_across * T.rows;
    const int j = blockIdx.x % blocks_across * T.cols;
    p = whole.block(i, j, whole.m() - i, whole.n() - j);
    // Four consecutive threads form a 2×2 square. Shared memory serves a warp's 16-byte reads in
    // two passes instead of four when neighbours ask for the same address.
    const int thread = threadIdx.x % T.slice_threads();
    slice = threadIdx.x / T.slice_threads();
    down = thread / (2 * T.threads_across()) * 2 + thread / 2 % 2;
    across = thread / 4 % (T.threads_across() / 2) * 2 + thread % 2;
  }

  __device__ __forceinline__ void load(int stage, int k) {
    if (k < p.k()) {
      TileA::load(shared + stage * kStageFloats, p.a, k);
      TileB::load(shared + stage * kStageFloats + TileA::kFloats, transpose(p.b), k);
    }
    commit_copies();  // even if empty, so that groups can be counted
  }

  __device__ __forceinline__ void multiply(int stage) {
    const float* tile_a = shared + stage * kStageFloats;
    const float* tile_b = tile_a + TileA::kFloats;
#pragma unroll
    for (int k = 0; k < kSliceDepth; k += 4) {
      float a[4][T.thread_rows], b[4][T.thread_cols];
      TileA::read(tile_a, down, slice * kSliceDepth + k, a);
      TileB::read(tile_b, across, slice * kSliceDepth + k, b);
#pragma unroll
      for (int step = 0; step < 4; ++step) {
#pragma unroll
        for (int i = 0; i < T.thread_rows; ++i) {
#pragma unroll
          for (int j = 0; j < T.thread_cols; ++j) sums[i][j] += a[step][i] * b[step][j];
        }
      }
    }
  }

  // Through shared memory, so that the slices add up in a fixed order and the writes coalesce.
  __device__ __forceinline__ void store() {
    constexpr int kCells = T.rows * T.cols;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < T.thread_rows; ++i) {
#pragma unroll
      for (int j = 0; j < T.thread_cols; ++j) {
        shared[slice * kCells + TileA::line(down, i) * T.cols + TileB::line(across, j)] =
            sums[i][j];
      }
    }
    __syncthreads();
#pragma unroll 4
    for (int cell = threadIdx.x; cell < kCells; cell += T.threads()) {
      float sum = shared[cell];
#pragma unroll
      for (int other = 1; other < T.slices; ++other) sum += shared[other * kCells + cell];
      const int i = cell / T.cols, j = cell % T.cols;
      if (i < p.m() && j < p.n()) p.store(i, j, sum);
    }
  }
};

// The tiling comes as an index, since nvcc cannot pass a struct to a kernel's template.
template <int kTiling, bool kTransposeA, bool kTransposeB>
__global__ __launch_bounds__(kTilings[kTiling].threads(),
                             kTilings[kTiling].resident) void kernel(Product p) {
  constexpr Tiling T = kTilings[kTiling];
  extern __shared__ __align__(16) float shared[];
  Block<T, kTransposeA, kTransposeB> block(p, shared);
  await_previous_kernel();

  constexpr int kAhead = T.stages - 1;
#pragma unroll 1
  for (int stage = 0; stage < kAhead; ++stage) block.load(stage, stage * T.depth);
  int stage = 0, free_stage = kAhead;
#pragma unroll 1
  for (int k = 0; k < p.k(); k += T.depth) {
    await_copies<kAhead - 1>();
    __syncthreads();  // now `stage` is whole, and nobody still reads `free_stage`
    block.load(free_stage, k + kAhead * T.depth);
    block.multiply(stage);
    free_stage = stage;
    stage = stage == kAhead ? 0 : stage + 1;
  }
  block.store();
}

}  // namespace mnisttrain::tiled
