// The kernel of cuda_tiled and cuda_tensor. It has the three steps of the textbook tiled kernel:
//
//   load      tiles of A and B into shared memory, asynchronously and several tiles ahead
//   multiply  fragments of them, each thread into its own tile of C, while the next are being read
//   store     the block's tile of C, summing the slices that shared out k
//
// A fragment is the values of A and B that a thread holds in its registers for one step. The two
// backends differ in the multiplying, which is their ThreadTile.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>

#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/tiled/menu.h"
#include "kernels/cuda/tiled/shared_tile.cuh"

namespace mnisttrain::tiled {

// The rows, or the columns, of a block's tile. A tile that would reach past the edge of C moves
// back to end there, since whole tiles load faster. It then repeats some of its neighbour's
// elements, which it does not store.
struct Span {
  __device__ Span(int index, int length, int total)
      : first(max(0, min(index * length, total - length))), repeated(index * length - first) {}

  int first, repeated;
};

// A product with too few tiles for the GPU is cut along k, into a part for each row of the grid.
// Each part has a matrix of its own for its result, below that of the part before it.
__device__ inline Product own_part(const Product& p, int stage_depth) {
  if (gridDim.y == 1) return p;  // a short kernel would notice the divisions
  const unsigned stages = ceil_div(p.k(), stage_depth);
  const int first = stages * blockIdx.y / gridDim.y * stage_depth;
  const int depth = min(p.k(), stages * (blockIdx.y + 1) / gridDim.y * stage_depth) - first;
  return {p.a.block(0, first, p.m(), depth), p.b.block(first, 0, depth, p.n()),
          p.c.block(blockIdx.y * p.m(), 0, p.m(), p.n()), p.alpha, p.beta};
}

// A Family names a backend's kTilings, its ThreadTile and the kOldestArchitecture that runs it.
template <class Family, int kTiling, bool kTransposeA, bool kTransposeB>
class Block {
  static constexpr Tiling T = Family::kTilings[kTiling];
  using ThreadTile = typename Family::template ThreadTile<T, kTransposeA, kTransposeB>;
  using TileA = typename ThreadTile::TileA;
  using TileB = typename ThreadTile::TileB;
  static constexpr int kStageFloats = TileA::kFloats + TileB::kFloats;
  static constexpr int kSliceDepth = T.depth / T.slices;
  static constexpr int kSumPitch = T.cols + 4;
  static constexpr int kSumFloats = T.rows * kSumPitch;
  static constexpr int kSteps = kSliceDepth / T.step;
  static_assert(kSliceDepth % T.step == 0 && T.stages >= 2);

  // Copies and reads of fragments share one queue, so a burst of copies would delay the reads. A
  // stage of many steps therefore interleaves its copies with the arithmetic. That needs a third
  // stage, so that the last copies have time to arrive, and cp.async, so that no copy stalls.
  static constexpr bool kInterleaved = kSteps >= 8 && T.stages > 2 && kArchitecture >= 80;

 public:
  static constexpr int kSharedBytes =
      sizeof(float) * std::max(T.stages * kStageFloats, T.slices* kSumFloats);

  __device__ Block(const Product& whole, float* shared)
      : rows_(blockIdx.x / ceil_div(whole.n(), T.cols), T.rows, whole.m()),
        cols_(blockIdx.x % ceil_div(whole.n(), T.cols), T.cols, whole.n()),
        p_(whole.block(rows_.first, cols_.first, whole.m() - rows_.first, whole.n() - cols_.first)),
        shared_(shared) {}

  __device__ __forceinline__ void run() {
#pragma unroll 1
    for (int stage = 0; stage < T.stages - 1; ++stage) load(stage, false);
    await_stage();
    typename ThreadTile::Fragments next;
    read(0, 0, next);

    int stage = 0, free_stage = T.stages - 1;
#pragma unroll 1
    for (int left = p_.k(); left > 0; left -= T.depth) {
      load(free_stage, kInterleaved);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const typename ThreadTile::Fragments current = next;
        if constexpr (kInterleaved) load_at_step(free_stage, step);
        if (step == kSteps - 1) {  // the next fragments are in the next stage
          await_stage();
          free_stage = stage;
          stage = stage == T.stages - 1 ? 0 : stage + 1;
        }
        read(stage, (step + 1) % kSteps * T.step, next);
        tile_.multiply(current);
      }
      tile_.end_stage();
    }
    store();
  }

 private:
  __device__ float* a_tile(int stage) const { return shared_ + stage * kStageFloats; }
  __device__ float* b_tile(int stage) const { return a_tile(stage) + TileA::kFloats; }

  // Each stage's copies are one group. Even an empty one is committed, so that they can be counted.
  __device__ __forceinline__ void load(int stage, bool interleaved) {
    if (unloaded_ > 0 || kInterleaved) {  // load_at_step must learn that k has ended.
      a_.load_next(a_tile(stage), unloaded_, interleaved);
      b_.load_next(b_tile(stage), unloaded_, interleaved);
      unloaded_ -= T.depth;
    }
    if (!interleaved) commit_copies();
  }

  __device__ __forceinline__ void load_at_step(int stage, int step) {
    a_.load_at_step(a_tile(stage), step, kSteps);
    b_.load_at_step(b_tile(stage), step, kSteps);
    if (step == kSteps - 1) commit_copies();
  }

  // Afterwards the oldest stage in flight is whole, and nobody still reads the one before it.
  static __device__ __forceinline__ void await_stage() {
    await_copies<T.stages - 2>();
    __syncthreads();
  }

  __device__ __forceinline__ void read(int stage, int k, typename ThreadTile::Fragments& to) const {
    tile_.read(a_tile(stage), b_tile(stage), slice_ * kSliceDepth + k, to);
  }

  // Through shared memory, so that the slices add up in a fixed order and the writes coalesce.
  // Alpha is applied first, because sums that are stored as they are must lie in runs of four
  // registers. Registers have banks too, and in such runs the sums conflict with the fragments.
  __device__ __forceinline__ void store() {
    __syncthreads();
    float* own = shared_ + slice_ * kSumFloats;
#pragma unroll
    for (int i = 0; i < T.thread_rows; ++i) {
#pragma unroll
      for (int j = 0; j < T.thread_cols; ++j)
        own[tile_.row(i) * kSumPitch + tile_.col(j)] = p_.alpha * tile_.sums[i][j];
    }
    __syncthreads();
    constexpr bool kEnoughElements = T.rows * T.cols >= 4 * T.threads();
    if (kEnoughElements && p_.n() >= T.cols && cols_.repeated % 4 == 0 && rows_aligned(p_.c))
      return store_in_runs<4>();
    store_in_runs<1>();
  }

  template <int kRun>
  __device__ __forceinline__ void store_in_runs() const {
    // The threads cover a few rows at a time, so each keeps its columns.
    constexpr int kAcross = std::gcd(T.cols / kRun, T.threads()), kDown = T.threads() / kAcross;
    const int rows = min(T.rows, p_.m());
#pragma unroll 1
    for (int left = 0; left < T.cols; left += kAcross * kRun) {
      const int j = left + threadIdx.x % kAcross * kRun;
      if (j < cols_.repeated || j >= p_.n()) continue;
#pragma unroll 4
      for (int top = 0; top < T.rows; top += kDown) {
        const int i = top + threadIdx.x / kAcross;
        if (i < rows_.repeated || i >= rows) continue;
        Floats<kRun> sum = floats_at<kRun>(shared_ + i * kSumPitch + j);
#pragma unroll
        for (int slice = 1; slice < T.slices; ++slice)
          sum += floats_at<kRun>(shared_ + slice * kSumFloats + i * kSumPitch + j);
        Floats<kRun>& c = floats_at<kRun>(&p_.c(i, j));
        if (p_.beta != 0) sum += Floats<kRun>(c) *= p_.beta;
        c = sum;
      }
    }
  }

  Span rows_, cols_;
  Product p_;  // from the tile's first element on
  float* shared_;
  TileLoader<TileA, !kTransposeA, T.threads(), T.floats_per_copy> a_{p_.a};
  TileLoader<TileB, kTransposeB, T.threads(), T.floats_per_copy> b_{transpose(p_.b)};
  int unloaded_ = p_.k();
  int slice_ = T.slices == 1 ? 0 : threadIdx.x / T.slice_threads();
  ThreadTile tile_{static_cast<int>(threadIdx.x % T.slice_threads())};
};

// The tiling comes as an index, since nvcc cannot pass a struct to a kernel's template.
template <class Family, int kTiling, bool kTransposeA, bool kTransposeB>
__global__ __launch_bounds__(Family::kTilings[kTiling].threads(),
                             Family::kTilings[kTiling].resident) void kernel(Product p) {
  if constexpr (kArchitecture >= Family::kOldestArchitecture) {
    extern __shared__ __align__(16) float shared[];
    Block<Family, kTiling, kTransposeA, kTransposeB> block(
        own_part(p, Family::kTilings[kTiling].depth), shared);
    await_previous_kernel();
    block.run();
  }
}

template <class Family, int kTiling, int... kOps>
Choice choice_of(std::integer_sequence<int, kOps...>) {
  return {Family::kTilings[kTiling],
          {Kernel{kernel<Family, kTiling, kOps / 2, kOps % 2>,
                  Block<Family, kTiling, kOps / 2, kOps % 2>::kSharedBytes}...}};
}

template <class Family>
std::vector<Choice> choices_of() {
  return []<int... kTilings>(std::integer_sequence<int, kTilings...>) {
    return std::vector{choice_of<Family, kTilings>(std::make_integer_sequence<int, 4>())...};
  }
  (std::make_integer_sequence<int, Family::kTilings.size()>());
}

}  // namespace mnisttrain::tiled
