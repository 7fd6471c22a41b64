// cuda_hopper's second kernel. It has the three steps of cuda_tensor's (tiled/kernel.cuh), but
// different threads take them. A warpgroup is four warps, and a block has three warpgroups.
//
//              load                            multiply                    store
//
//                        ┌─────────┐  full   ┌────────────────────────┐
//   slabs    ┌────────┐  │ stage 0 │ ──────► │ consumer 0: rows 0-63  │ ─► a 128×128
//   of A  ─► │producer│─►│ stage 1 │         ├────── take turns ──────┤    tile of C
//   and B    └────────┘  │ stage 2 │ ◄────── │ consumer 1: the rest   │ ─►
//                        └─────────┘  empty  └────────────────────────┘
//
// One thread of the producer has the copy engine fill each stage of shared memory as soon as it is
// empty. The consumers give each full stage to the tensor cores, which read it where it lies. A
// block makes one tile after another, so the next tile's slabs arrive while it stores this one.
#pragma once

#include "kernels/cuda/hopper/instructions.cuh"
#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/runtime/vectors.cuh"

namespace mnisttrain::hopper {

inline constexpr int kStages = 3;  // as many as shared memory holds
inline constexpr int kWarpgroup = 128, kConsumerThreads = 2 * kWarpgroup;
inline constexpr int kThreads = kConsumerThreads + kWarpgroup;

struct Stage {
  Slab a, b;
};

// A warp's sums pass through here on their way to C. The padding shifts rows to other banks.
inline constexpr int kPatchRows = 8, kPatchCols = 64;
using Patch = float[kPatchRows][kPatchCols + 8];

struct Shared {
  Stage stages[kStages];
  Patch patches[kConsumerThreads / 32];
  Barrier full[kStages], empty[kStages];
};

// Calls visit(row, column) for each of this block's tiles. The tiles are numbered down the columns
// of a band of rows, so those that are made at the same time share their slabs in the L2 cache.
template <class Visit>
__device__ __forceinline__ void for_each_tile(const Slabs& slabs, Visit visit) {
  constexpr int kBand = 8;
  for (int tile = blockIdx.x; tile < slabs.tiles(); tile += gridDim.x) {
    const int top = tile / (kBand * slabs.across) * kBand, height = min(kBand, slabs.down - top);
    const int in_band = tile - top * slabs.across;
    visit(top + in_band % height, in_band / height);
  }
}

__device__ __forceinline__ void load(const Slabs& slabs, Shared& shared) {
  int loaded = 0;
  for_each_tile(slabs, [&](int row, int col) {
    const Slab* a = slabs.data + row * slabs.deep;
    const Slab* b = slabs.data + (slabs.down + col) * slabs.deep;
    for (int k = 0; k < slabs.deep; ++k, ++loaded) {
      const int s = loaded % kStages;
      shared.empty[s].await(loaded / kStages - 1);
      shared.full[s].arrive_expecting(sizeof(Stage));
      copy_bulk(shared.stages[s].a, a[k], shared.full[s]);
      copy_bulk(shared.stages[s].b, b[k], shared.full[s]);
    }
  });
}

template <Precision kPrecision>
class Consumer {
 public:
  __device__ explicit Consumer(Shared& shared) : shared_(shared) {
    if (index_ == 1) pass_turn();
  }

  // `p` starts at the tile's first cell.
  __device__ __forceinline__ void make_tile(const Product& p, int stages) {
    Sums sums{};
    for (int k = 0; k < stages; ++k, ++consumed_) {
      const int s = consumed_ % kStages;
      shared_.full[s].await(consumed_ / kStages);
      if constexpr (kPrecision == Precision::kBf16) {
        multiply(s, true, sums);
      } else {
        multiply_and_scale(s, sums);
      }
    }
    store(p, sums);
  }

 private:
  // Each stage has its own scales, so the tensor cores sum only a stage, and ordinary multiply-adds
  // do the rest. That also keeps their rounding toward zero from growing in step with k.
  __device__ __forceinline__ void multiply_and_scale(int s, Sums& sums) {
    const Stage& stage = shared_.stages[s];
    const float* own = stage.a.scales + 16 * warp_ + g_;
    const float a_scales[2]{own[0], own[8]};
    Floats<2> b_scales[16];
#pragma unroll
    for (int j = 0; j < 16; ++j) b_scales[j] = floats_at<2>(stage.b.scales + 8 * j + 2 * t_);
    multiply(s, false, stage_sums_);
#pragma unroll
    for (int n = 0; n < 64; ++n)
      sums[n] += stage_sums_[n] * (a_scales[n / 2 % 2] * b_scales[n / 4].at[n % 2]);
  }

  // Multiplies stage s, and hands it back to the producer. At fp32 the two small terms go first,
  // while the sums are still small enough to keep their last bits.
  __device__ __forceinline__ void multiply(int s, bool add, Sums& sums) const {
    constexpr int kHeads = depth_of(kPrecision) / 8;  // the pieces before the first tail
    const Lines a(shared_.stages[s].a, 64 * index_), b(shared_.stages[s].b, 0);
    const auto pass = [&](int a_first, int b_first) {
#pragma unroll
      for (int i = 0; i < kHeads; i += 2, add = true)
        start_product<kPrecision>(a.from_piece(a_first + i), b.from_piece(b_first + i), add, sums);
    };
    await_turn();
    begin_products();
    if constexpr (kPrecision == Precision::kFp32) {
      pass(kHeads, 0);  // a.tail · b.head
      pass(0, kHeads);  // a.head · b.tail
    }
    pass(0, 0);  // a.head · b.head
    pass_turn();
    await_products(sums);
    shared_.empty[s].arrive();
  }

  // The consumers take turns, so that one keeps the tensor cores busy while the other scales or
  // stores. Each has one of the block's numbered barriers; number 0 is that of __syncthreads.
  __device__ void await_turn() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + index_), "n"(kConsumerThreads) : "memory");
  }
  __device__ void pass_turn() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - index_), "n"(kConsumerThreads) : "memory");
  }

  // Through shared memory, a patch at a time, so that the writes coalesce.
  __device__ __forceinline__ void store(const Product& p, const Sums& sums) const {
    Patch& patch = shared_.patches[warp_];
    const bool in_vectors = rows_aligned(p.c) && p.n() % 4 == 0;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const int i = part / 2, half = part % 2;
      __syncwarp();
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const int n = 4 * (8 * half + j) + 2 * i;
        floats_at<2>(&patch[g_][8 * j + 2 * t_]) = {sums[n], sums[n + 1]};
      }
      __syncwarp();
      const int top = 16 * warp_ + kPatchRows * i, left = kPatchCols * half;
      const Product own = p.block(top, left, p.m() - top, p.n() - left);
      in_vectors ? store_in_runs<4>(own, patch) : store_in_runs<1>(own, patch);
    }
  }

  template <int kRun>
  __device__ __forceinline__ void store_in_runs(const Product& p, const Patch& patch) const {
#pragma unroll 4
    for (int first = 0; first < kPatchRows * kPatchCols; first += 32 * kRun) {
      const int cell = first + kRun * lane_, i = cell / kPatchCols, j = cell % kPatchCols;
      Floats<kRun> sum = floats_at<kRun>(&patch[i][j]);
      sum *= p.alpha;
      const bool inside = i < p.m() && j < p.n();
      if (inside && p.beta != 0) sum += Floats<kRun>(floats_at<kRun>(&p.c(i, j))) *= p.beta;
      if (inside) floats_at<kRun>(&p.c(i, j)) = sum;
    }
  }

  Shared& shared_;
  // The shuffle shows the compiler that the whole warp has the same index.
  int index_ = __shfl_sync(kWholeWarp, threadIdx.x / kWarpgroup, 0);
  int warp_ = threadIdx.x / 32, lane_ = threadIdx.x % 32;
  int g_ = lane_ / 4, t_ = lane_ % 4;  // they say which rows and columns this lane has; see Sums
  int consumed_ = 0;
  Sums stage_sums_{};
};

template <Precision kPrecision>
__global__ __launch_bounds__(kThreads, 1) void multiply_kernel(Product p, Slabs slabs) {
  extern __shared__ __align__(128) Shared memory[];
  Shared& shared = *memory;
  if (threadIdx.x < kStages) {
    shared.full[threadIdx.x].start(1);
    shared.empty[threadIdx.x].start(kConsumerThreads);
  }
  __syncthreads();
  await_previous_kernel();
  // The producer needs few registers, and gives the others up to the consumers.
  if (threadIdx.x >= kConsumerThreads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == kConsumerThreads) load(slabs, shared);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consumer<kPrecision> consumer(shared);
    for_each_tile(slabs, [&](int row, int col) {
      const int i = row * kLines, j = col * kLines;
      consumer.make_tile(p.block(i, j, p.m() - i, p.n() - j), slabs.deep);
    });
  }
}

}  // namespace mnisttrain::hopper
