// Copies from global to shared memory that run beside the arithmetic (cp.async, from Ampere on).
// Older cards copy through registers, so the same calls are simply done when they return.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mnisttrain {

// Copies kFloats (1 or 4) aligned floats, of which only the first `valid` are read; zeros follow.
template <int kFloats>
__device__ __forceinline__ void copy_async(float* to, const float* from, int valid) {
#if __CUDA_ARCH__ >= 800
  const auto shared = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if constexpr (kFloats == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(from),
                 "r"(4 * valid));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared), "l"(from),
                 "r"(4 * valid));
  }
#else
  if (kFloats == 4 && valid == 4) {
    *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
  } else {
    for (int i = 0; i < kFloats; ++i) to[i] = i < valid ? from[i] : 0;
  }
#endif
}

// Closes the group of copies that this thread started since the last call.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

// Returns when all but this thread's latest kPending groups have arrived.
template <int kPending>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// A block's kThreads threads fill a kHeight × kWidth tile, whose rows are kPitch floats apart, from
// a matrix as it is stored. Cells past its `height` and `width` become zeros.
template <int kHeight, int kWidth, int kPitch, int kThreads>
struct TileCopy {
  static __device__ __forceinline__ void start(float* tile, const float* from,
                                               std::ptrdiff_t stride, int height, int width,
                                               bool aligned) {
    if (!aligned) return in_pieces<1, true>(tile, from, stride, height, width);
    if (height < kHeight || width < kWidth)
      return in_pieces<4, true>(tile, from, stride, height, width);
    in_pieces<4, false>(tile, from, stride, height, width);
  }

 private:
  // Neighbouring threads take neighbouring pieces of a row, so their reads coalesce.
  template <int kFloats, bool kAtEdge>
  static __device__ __forceinline__ void in_pieces(float* tile, const float* from,
                                                   std::ptrdiff_t stride, int height, int width) {
    constexpr int kAcross = kWidth / kFloats;
    constexpr int kDown = kThreads / kAcross;
    static_assert(kWidth % 4 == 0 && kThreads % kAcross == 0);
    const int first_row = threadIdx.x / kAcross;
    const int col = threadIdx.x % kAcross * kFloats;
    const int valid = kAtEdge ? max(0, min(kFloats, width - col)) : kFloats;
    tile += first_row * kPitch + col;
    from += first_row * stride + col;
#pragma unroll
    for (int row = 0; row < kHeight; row += kDown, from += kDown * stride) {
      if (kHeight % kDown != 0 && first_row + row >= kHeight) break;
      copy_async<kFloats>(tile + row * kPitch, from,
                          !kAtEdge || first_row + row < height ? valid : 0);
    }
  }
};

}  // namespace mnisttrain
