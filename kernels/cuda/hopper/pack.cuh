// cuda_hopper's first kernel turns A and B into slabs. It transposes, aligns and pads with zeros,
// so the second kernel meets only one layout and no edges. Each line of a slab has its own scale.
#pragma once

#include "kernels/cuda/hopper/rounding.cuh"
#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/runtime/vectors.cuh"

namespace mnisttrain::hopper {

// A block packs 32 lines of a slab. Four threads share a line, and take turns at runs of four
// values. Two runs make a piece, which reorders k. A sum does not mind, as A and B agree.
inline constexpr int kPackLines = 32, kSharers = 4, kPackThreads = kPackLines * kSharers;
inline constexpr int kPackBlocks = kLines / kPackLines;  // for each slab

// Reads a thread's runs, the first of which starts at x(line, k). They are read only once, and
// ".cs" tells the L2 cache to drop them first, which leaves its room to the slabs. A warp reads
// only 64 bytes of a row at a time, so it asks that cache to fetch 256.
template <int kRuns>
__device__ __forceinline__ void load_runs(const Operand& x, int line, int k,
                                          Floats<4> (&runs)[kRuns]) {
  constexpr int kApart = 4 * kSharers;
  const int left = line < x.rows ? x.cols - k : 0;
  const bool whole = left >= kApart * (kRuns - 1) + 4;
  const float* from = &x(line, k);
  if (whole && !x.transposed && rows_aligned(x)) {
#pragma unroll
    for (int r = 0; r < kRuns; ++r) {
      float* to = runs[r].at;
      asm volatile("ld.global.cs.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
                   : "l"(from + kApart * r));
    }
  } else {
#pragma unroll
    for (int i = 0; i < 4 * kRuns; ++i) {
      const int at = i / 4 * kApart + i % 4;
      runs[i / 4].at[i % 4] = at < left ? __ldcs(from + at * x.col_step()) : 0;
    }
  }
}

// Scales a line to suit float16, and returns the inverse factor.
template <int kRuns>
__device__ __forceinline__ float normalise(Floats<4> (&runs)[kRuns], int line, int sharer) {
  __shared__ Floats<kSharers> largest[kPackLines];
  float top = largest_of(runs);
  largest[line].at[sharer] = top;
  __syncthreads();
  for (const float other : largest[line].at) top = fmaxf(top, other);
  const Scale scale(top);
  for (Floats<4>& run : runs) run *= scale.factor;
  return scale.inverse;
}

template <Precision kPrecision>
__global__ __launch_bounds__(kPackThreads) void pack_kernel(Product p, SlabMatrix a, SlabMatrix b) {
  constexpr int kDepth = depth_of(kPrecision), kRuns = kDepth / (4 * kSharers);
  const int index = blockIdx.x / kPackBlocks, tile = index / a.deep, stretch = index % a.deep;
  const bool of_a = tile < a.down;
  const Operand x = of_a ? p.a : transpose(p.b);  // [lines, k]
  const int row = of_a ? tile : tile - a.down, first = blockIdx.x % kPackBlocks * kPackLines;
  Slab& slab = of_a ? a.at(row, stretch) : b.at(row, stretch);
  // Neighbouring threads read neighbouring addresses, whichever way the operand is stored.
  const int own = x.transposed ? threadIdx.x % kPackLines : threadIdx.x / kSharers;
  const int sharer = x.transposed ? threadIdx.x / kPackLines : threadIdx.x % kSharers;
  await_previous_kernel();

  Floats<4> runs[kRuns];
  load_runs(x, row * kLines + first + own, stretch * kDepth + 4 * sharer, runs);
  if constexpr (kPrecision != Precision::kBf16) {
    const float scale = normalise(runs, own, sharer);
    if (sharer == 0) slab.scales[first + own] = scale;
  }

  // At fp32 this goes through the runs twice, and so takes their heads and then their tails. The
  // pieces pass through shared memory, so that the writes coalesce.
  __shared__ uint4 pieces[kPackLines][kPieces + 1];  // padded against conflicts
#pragma unroll
  for (int i = 0; i < kPieces / kSharers; ++i) {
    const uint2 low = take_rounded<kPrecision>(runs[2 * i % kRuns]);
    const uint2 high = take_rounded<kPrecision>(runs[2 * i % kRuns + 1]);
    pieces[own][kSharers * i + sharer] = {low.x, low.y, high.x, high.y};
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kPackLines * kPieces; i += kPackThreads) {
    const int line = (i + threadIdx.x) / kPieces, piece = threadIdx.x % kPieces;
    slab.sheets[piece / 8].piece(first + line, piece % 8) = pieces[line][piece];
  }
}

}  // namespace mnisttrain::hopper
