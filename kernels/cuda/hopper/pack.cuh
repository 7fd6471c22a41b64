// cuda_hopper's first kernel turns A and B into slabs. It transposes, aligns and pads with zeros,
// so the second kernel meets only one layout and no edges.
//
// A bfloat16 has the range of a float, so at bf16 a value is simply rounded. A float16 has TF32's
// 11 significant bits but a narrow range, so each line of a slab is first scaled by the power of
// two that brings its largest value to the top of that range. At fp32, what rounding then takes off
// a value is kept as a second float16, its tail.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/hopper/slab.h"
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

// Scales a line so that its largest value lies between 2¹⁴ and 2¹⁵, and returns the inverse factor.
template <int kRuns>
__device__ __forceinline__ float normalise(Floats<4> (&runs)[kRuns], int line, int sharer) {
  __shared__ Floats<kSharers> largest[kPackLines];
  float top = 0x1p-112F;  // With less, the factors would not be normal floats.
#pragma unroll
  for (int i = 0; i < 4 * kRuns; ++i) top = fmaxf(top, fabsf(runs[i / 4].at[i % 4]));
  largest[line].at[sharer] = top;
  __syncthreads();
  for (const float other : largest[line].at) top = fmaxf(top, other);
  const int exponent = (__float_as_int(top) >> 23) - 127 - 14;
  for (Floats<4>& run : runs) run *= __int_as_float((127 - exponent) << 23);
  return __int_as_float((127 + exponent) << 23);
}

// Rounds two runs to a piece, and leaves in them what the rounding took off.
template <Precision kPrecision>
__device__ __forceinline__ uint4 take_piece(Floats<4>* runs) {
  unsigned words[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float* pair = runs[i / 2].at + i % 2 * 2;
    if constexpr (kPrecision == Precision::kBf16) {
      const __nv_bfloat162 rounded = __floats2bfloat162_rn(pair[0], pair[1]);
      words[i] = reinterpret_cast<const unsigned&>(rounded);
    } else {
      const __half2 rounded = __floats2half2_rn(pair[0], pair[1]);
      words[i] = reinterpret_cast<const unsigned&>(rounded);
      pair[0] -= __low2float(rounded);
      pair[1] -= __high2float(rounded);
    }
  }
  return {words[0], words[1], words[2], words[3]};
}

template <Precision kPrecision>
__global__ __launch_bounds__(kPackThreads) void pack_kernel(Product p, Slabs slabs) {
  constexpr int kDepth = depth_of(kPrecision), kRuns = kDepth / (4 * kSharers);
  const int index = blockIdx.x / kPackBlocks, tile = index / slabs.deep;
  const bool of_a = tile < slabs.down;
  const Operand x = of_a ? p.a : transpose(p.b);  // [lines, k]
  // Neighbouring threads read neighbouring addresses, whichever way the operand is stored.
  const int own = x.transposed ? threadIdx.x % kPackLines : threadIdx.x / kSharers;
  const int sharer = x.transposed ? threadIdx.x / kPackLines : threadIdx.x % kSharers;
  const int line = blockIdx.x % kPackBlocks * kPackLines + own;
  Slab& slab = slabs.data[index];
  await_previous_kernel();

  Floats<4> runs[kRuns];
  load_runs(x, (of_a ? tile : tile - slabs.down) * kLines + line,
            index % slabs.deep * kDepth + 4 * sharer, runs);
  if constexpr (kPrecision != Precision::kBf16) {
    const float scale = normalise(runs, own, sharer);
    if (sharer == 0) slab.scales[line] = scale;
  }
  // At fp32 this goes through the runs twice, and so takes their heads and then their tails.
#pragma unroll
  for (int i = 0; i < kPieces / kSharers; ++i)
    slab.pieces[kSharers * i + sharer][line] = take_piece<kPrecision>(runs + 2 * i % kRuns);
}

}  // namespace mnisttrain::hopper
