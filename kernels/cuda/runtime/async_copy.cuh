// Copies from global to shared memory that run beside the arithmetic (cp.async, from Ampere on).
// Older cards copy through registers, so the same calls are simply done when they return.
#pragma once

namespace mnisttrain {

__device__ __forceinline__ unsigned shared_address(const void* data) {
  return static_cast<unsigned>(__cvta_generic_to_shared(data));
}

// Copies kFloats (1 or 4) aligned floats, of which only the first `left` are read; zeros follow.
// The copy is predicated on `wanted`, since a branch around it would hold up the arithmetic.
template <int kFloats>
__device__ __forceinline__ void copy_async(float* to, const float* from, int left = kFloats,
                                           bool wanted = true) {
#if __CUDA_ARCH__ >= 800
  const unsigned shared = shared_address(to);
  const int bytes = 4 * max(0, min(kFloats, left));
  if constexpr (kFloats == 4) {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.cg.shared.global [%0], [%1], 16, %2; }"
        :
        : "r"(shared), "l"(from), "r"(bytes), "r"(int{wanted}));
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %3, 0; @p cp.async.ca.shared.global [%0], [%1], 4, %2; }"
        :
        : "r"(shared), "l"(from), "r"(bytes), "r"(int{wanted}));
  }
#else
  if (!wanted) return;
  // With `min(left, 4) == 4` as the test, ptxas 13.0 miscompiles this for an H100.
  if (kFloats == 4 && left >= 4) {
    *reinterpret_cast<float4*>(to) = *reinterpret_cast<const float4*>(from);
  } else {
    for (int i = 0; i < kFloats; ++i) to[i] = i < left ? from[i] : 0;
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

}  // namespace mnisttrain
