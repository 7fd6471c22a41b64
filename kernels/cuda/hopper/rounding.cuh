// How floats become the 16-bit numbers of a slab.
//
// A bfloat16 has the range of a float, so at bf16 a value is simply rounded. A float16 has TF32's
// 11 significant bits but a narrow range, so values are first scaled by the power of two that
// brings the largest of them to the top of that range. At fp32, what rounding then takes off a
// value is kept as a second float16, its tail.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/hopper/slab.h"
#include "kernels/cuda/runtime/vectors.cuh"

namespace mnisttrain::hopper {

template <int kRuns>
__device__ __forceinline__ float largest_of(const Floats<4> (&runs)[kRuns]) {
  float top = 0x1p-112F;  // With less, a Scale's factors would not be normal floats.
#pragma unroll
  for (int i = 0; i < 4 * kRuns; ++i) top = fmaxf(top, fabsf(runs[i / 4].at[i % 4]));
  return top;
}

// The factor brings `largest` between 2¹⁴ and 2¹⁵.
struct Scale {
  __device__ explicit Scale(float largest) {
    const int exponent = (__float_as_int(largest) >> 23) - 127 - 14;
    factor = __int_as_float((127 - exponent) << 23);
    inverse = __int_as_float((127 + exponent) << 23);
  }

  float factor, inverse;
};

// Rounds a run to half a piece, and leaves in it what the rounding took off.
template <Precision kPrecision>
__device__ __forceinline__ uint2 take_rounded(Floats<4>& run) {
  unsigned words[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    float* pair = run.at + 2 * i;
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
  return {words[0], words[1]};
}

}  // namespace mnisttrain::hopper
