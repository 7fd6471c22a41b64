// cuda_hopper's second kernel. It has the three steps of cuda_tensor's (tiled/kernel.cuh), but
// different threads take them. A warpgroup is four warps, and a block has three warpgroups.
//
//              load                            multiply                    finish
//
//                        ┌─────────┐  full   ┌────────────────────────┐
//   slabs    ┌────────┐  │ stage 0 │ ──────► │ consumer 0: rows 0-63  │ ─► a 128×128
//   of A  ─► │producer│─►│ stage 1 │         ├────── take turns ──────┤    or 128×256
//   and B    └────────┘  │ stage 2 │ ◄────── │ consumer 1: the rest   │ ─► tile
//                        └─────────┘  empty  └────────────────────────┘
//
// One thread of the producer has the copy engine fill each stage of shared memory as soon as it is
// empty. The consumers give each full stage to the tensor cores, which read it where it lies. A
// block makes one tile after another, so the next tile's slabs arrive while it finishes this one.
//
// A job says which tiles to make, and what becomes of them. A GEMM stores them (launch.cu), and
// cuda_fused goes on with the training step (fused/slabs/jobs.cuh).
#pragma once

#include <type_traits>

#include "kernels/cuda/hopper/instructions.cuh"
#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/runtime/vectors.cuh"

namespace mnisttrain::hopper {

inline constexpr int kWarpgroup = 128, kConsumerThreads = 2 * kWarpgroup;
inline constexpr int kThreads = kConsumerThreads + kWarpgroup;
inline constexpr int kSpareThreads = kWarpgroup - 32;  // the producer's other warps

// One tile of a product, over the stages from `first` to before `end`.
struct Task {
  SlabMatrix a, b;
  int row, col;
  int first, end;
  int part = 0;  // for the job's own use
};

// The tiles are numbered down the columns of a band of rows, so those that are made at the same
// time share their slabs in the L2 cache.
struct Place {
  __device__ Place(int tile, int down, int across, int band = 8) {
    const int top = tile / (band * across) * band, height = min(band, down - top);
    const int in_band = tile - top * across;
    row = top + in_band % height, col = in_band / height;
  }

  int row, col;
};

// What a job derives from. It adds tasks(), task(index) and make_tile(task, consumer). A matrix
// that is transposed has its rows along k, and one scale for each 128×128 of its values.
// task() may run before the previous kernel has ended, so it must not read global memory.
template <Precision kOperands, bool kTransposedA, bool kTransposedB, int kTileCols = kLines>
struct Job {
  static constexpr Precision kPrecision = kOperands;
  static constexpr bool kTransposeA = kTransposedA, kTransposeB = kTransposedB;
  static constexpr int kCols = kTileCols;

  __device__ void work_beside(int /*thread*/, int /*threads*/) const {}  // by the spare threads
};

// A stage of a 128×128 tile is a slab of each operand.
template <class Job>
struct SquareStage {
  static constexpr int kCount = 3;                              // as many as shared memory holds
  static constexpr int kHeads = depth_of(Job::kPrecision) / 8;  // the pieces before the first tail

  __device__ __forceinline__ void load(const Task& task, int k, Barrier& full) {
    full.arrive_expecting(2 * sizeof(Slab));
    load<Job::kTransposeA>(a, task.a, task.row, k, full);
    load<Job::kTransposeB>(b, task.b, task.col, k, full);
  }

  template <bool kTransposed>
  static __device__ __forceinline__ void load(Slab& to, const SlabMatrix& from, int tile, int k,
                                              Barrier& full) {
    if constexpr (!kTransposed || Job::kPrecision != Precision::kFp32) {
      copy_bulk(&to, kTransposed ? &from.at(k, tile) : &from.at(tile, k), sizeof(Slab), full);
    } else {
      // It needs 64 lines of two slabs. In each of its sheets the tails follow the heads.
      const Slab* pair = &from.at(k / 2, 2 * tile);
      for (int side = 0; side < 2; ++side) {
        for (int tails = 0; tails < 2; ++tails)
          copy_bulk(to.sheets[side].pieces[64 * tails], pair[side].sheets[tails].pieces[k % 2 * 64],
                    sizeof(Sheet) / 2, full);
      }
      copy_bulk(to.scales, pair->scales, sizeof(to.scales), full);
    }
  }

  __device__ const Sheet* a_sheets() const { return a.sheets; }
  __device__ const Sheet* b_sheets() const { return b.sheets; }

  alignas(1024) Slab a;
  alignas(1024) Slab b;
};

// A 128×256 tile loads a quarter less for each multiply-add. Its stages are only one sheet deep.
// It is for bf16 alone, since scaling would take a second set of sums.
struct WideStage {
  static constexpr int kCount = 4, kHeads = kPieces / 2;

  __device__ __forceinline__ void load(const Task& task, int k, Barrier& full) {
    full.arrive_expecting(3 * sizeof(Sheet));
    copy_bulk(&a, &task.a.at(task.row, k / 2).sheets[k % 2], sizeof(Sheet), full);
    for (int side = 0; side < 2; ++side) {
      const int col = min(2 * task.col + side, task.b.down - 1);  // past the edge, any will do
      copy_bulk(&b[side], &task.b.at(col, k / 2).sheets[k % 2], sizeof(Sheet), full);
    }
  }

  __device__ const Sheet* a_sheets() const { return &a; }
  __device__ const Sheet* b_sheets() const { return b; }

  alignas(1024) Sheet a, b[2];
};

// A warp's sums pass through here on their way out. The padding shifts rows to other banks.
inline constexpr int kPatchRows = 8, kPatchCols = 64;
using Patch = float[kPatchRows][kPatchCols + 8];

template <class Job>
struct Shared {
  using Stage = std::conditional_t<Job::kCols == kLines, SquareStage<Job>, WideStage>;

  Stage stages[Stage::kCount];
  Patch patches[kConsumerThreads / 32];
  Barrier full[Stage::kCount], empty[Stage::kCount];
};

// The consumers' sums for a task.
template <int kCols>
struct Tile {
  // Calls visit(number, top, left) for each of this warp's patches, while it is in `patch`. A warp
  // can read it there along the rows, so that what it then writes coalesces.
  template <class Visit>
  __device__ __forceinline__ void for_each_patch(Visit visit) const {
    constexpr int kAcross = kCols / kPatchCols;
    const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
    for (int number = 0; number < 2 * kAcross; ++number) {
      const int i = number / kAcross, side = number % kAcross;
      __syncwarp();
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const int n = 4 * (8 * side + j) + 2 * i;
        floats_at<2>(&patch[g][8 * j + 2 * t]) = {sums[n], sums[n + 1]};
      }
      __syncwarp();
      visit(number, 16 * warp + kPatchRows * i, kPatchCols * side);
    }
  }

  Patch& patch;
  Sums<kCols> sums{};
};

template <class Job>
__device__ __forceinline__ void produce(const Job& job, Shared<Job>& shared) {
  constexpr int kStages = Shared<Job>::Stage::kCount;
  int loaded = 0;
  for (int index = blockIdx.x; index < job.tasks(); index += gridDim.x) {
    const Task task = job.task(index);
    if (loaded == 0) await_previous_kernel();  // The first task was worked out while it ran.
    for (int k = task.first; k < task.end; ++k, ++loaded) {
      const int s = loaded % kStages;
      shared.empty[s].await(loaded / kStages - 1);
      shared.stages[s].load(task, k, shared.full[s]);
    }
  }
}

template <class Job>
class Consumer {
 public:
  __device__ explicit Consumer(Shared<Job>& shared) : shared_(shared) {
    if (index_ == 1) pass_turn();
  }

  __device__ __forceinline__ Tile<Job::kCols> multiply(const Task& task) {
    Tile<kCols> tile{shared_.patches[warp_]};
    Sums<kCols> stage_sums{};
    for (int k = task.first; k < task.end; ++k, ++consumed_) {
      const int s = consumed_ % Stage::kCount;
      shared_.full[s].await(consumed_ / Stage::kCount);
      if constexpr (kPrecision == Precision::kBf16) {
        multiply(s, true, tile.sums);
      } else {
        multiply_and_scale(s, stage_sums, tile.sums);
      }
    }
    return tile;
  }

 private:
  using Stage = typename Shared<Job>::Stage;
  static constexpr Precision kPrecision = Job::kPrecision;
  static constexpr int kCols = Job::kCols;

  // Each stage has its own scales, so the tensor cores sum only a stage, and ordinary multiply-adds
  // do the rest. That also keeps their rounding toward zero from growing in step with k.
  __device__ __forceinline__ void multiply_and_scale(int s, Sums<kCols>& stage_sums,
                                                     Sums<kCols>& sums) {
    const Stage& stage = shared_.stages[s];
    const float* own = stage.a.scales + 16 * warp_ + g_;
    const float a_scales[2]{own[0], own[8]};
    Floats<2> b_scales[16];
#pragma unroll
    for (int j = 0; j < 16; ++j)
      b_scales[j] =
          Job::kTransposeB && j > 0 ? b_scales[0] : floats_at<2>(stage.b.scales + 8 * j + 2 * t_);
    multiply(s, false, stage_sums);
#pragma unroll
    for (int n = 0; n < 64; ++n)
      sums[n] += stage_sums[n] * (a_scales[n / 2 % 2] * b_scales[n / 4].at[n % 2]);
  }

  // Multiplies stage s, and hands it back to the producer. At fp32 the two small terms go first,
  // while the sums are still small enough to keep their last bits.
  __device__ __forceinline__ void multiply(int s, bool add, Sums<kCols>& sums) const {
    constexpr int kHeads = Stage::kHeads;
    const Lines<Job::kTransposeA> a(shared_.stages[s].a_sheets(), 64 * index_);
    const Lines<Job::kTransposeB> b(shared_.stages[s].b_sheets(), 0);
    const auto pass = [&](int a_first, int b_first) {
#pragma unroll
      for (int i = 0; i < kHeads; i += 2, add = true)
        start_product<kPrecision, Job::kTransposeA, Job::kTransposeB>(
            a.from_piece(a_first + i), b.from_piece(b_first + i), add, sums);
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

  Shared<Job>& shared_;
  // The shuffle shows the compiler that the whole warp has the same index.
  int index_ = __shfl_sync(kWholeWarp, threadIdx.x / kWarpgroup, 0);
  int warp_ = threadIdx.x / 32, lane_ = threadIdx.x % 32;
  int g_ = lane_ / 4, t_ = lane_ % 4;  // they say which rows and columns this lane has; see Sums
  int consumed_ = 0;
};

// Waits for the threads of both consumers.
__device__ inline void sync_consumers() {
  asm volatile("bar.sync 3, %0;" ::"n"(kConsumerThreads) : "memory");
}

template <class Job>
__global__ __launch_bounds__(kThreads, 1) void multiply_kernel(const __grid_constant__ Job job) {
  extern __shared__ __align__(1024) std::uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared<Job>*>(memory);
  if (threadIdx.x < Shared<Job>::Stage::kCount) {
    shared.full[threadIdx.x].start(1);
    shared.empty[threadIdx.x].start(kConsumerThreads);
  }
  __syncthreads();
  // The producer needs few registers, and gives the others up to the consumers. That takes a while,
  // so each thread waits for the previous kernel only afterwards.
  if (threadIdx.x >= kConsumerThreads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == kConsumerThreads) produce(job, shared);
    if (const int spare = threadIdx.x - (kThreads - kSpareThreads); spare >= 0) {
      await_previous_kernel();
      job.work_beside(blockIdx.x * kSpareThreads + spare, gridDim.x * kSpareThreads);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    Consumer<Job> consumer(shared);
    await_previous_kernel();
    for (int index = blockIdx.x; index < job.tasks(); index += gridDim.x)
      job.make_tile(job.task(index), consumer);
  }
}

// Once for each type of job, before it is first started.
template <class Job>
void load_kernel() {
  allow_shared_bytes(multiply_kernel<Job>, sizeof(Shared<Job>));
}

// With as few of `blocks` blocks as need no more rounds, so that they stay in step.
template <class Job>
void start(const Job& job, int blocks, const Launcher& launch) {
  const int rounds = ceil_div(job.tasks(), blocks);
  launch(multiply_kernel<Job>, {ceil_div(job.tasks(), rounds), kThreads, sizeof(Shared<Job>)}, job);
}

}  // namespace mnisttrain::hopper
