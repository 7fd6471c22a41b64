// Several neighbouring floats in one load or store.
#pragma once

#include <cstdint>

#include "kernels/gemm.h"

namespace mnisttrain {

template <int kCount>
struct alignas(4 * kCount) Floats {
  float at[kCount];

  __device__ Floats& operator+=(const Floats other) {
    for (int i = 0; i < kCount; ++i) at[i] += other.at[i];
    return *this;
  }
  __device__ Floats& operator*=(float factor) {
    for (float& value : at) value *= factor;
    return *this;
  }
};

// `data` must be aligned to kCount floats.
template <int kCount>
__device__ __forceinline__ Floats<kCount>& floats_at(float* data) {
  return *reinterpret_cast<Floats<kCount>*>(data);
}
template <int kCount>
__device__ __forceinline__ Floats<kCount> floats_at(const float* data) {
  return *reinterpret_cast<const Floats<kCount>*>(data);
}

// Whether every stored row starts at a multiple of four floats.
HOST_DEVICE inline bool rows_aligned(const Operand& x) {
  return (reinterpret_cast<std::uintptr_t>(x.data) % 16 | x.stride % 4) == 0;
}

}  // namespace mnisttrain
