// Where a thread is in its block, and the block in the launch.
#pragma once

#include "kernels/cuda/fused/fused.h"
#include "kernels/cuda/runtime/launch.cuh"

namespace mnisttrain::fused {

__device__ __forceinline__ unsigned warp() { return threadIdx.x / 32; }
__device__ __forceinline__ unsigned lane() { return threadIdx.x % 32; }

__device__ __forceinline__ unsigned block(const Plan& plan) {
  return blockIdx.x - plan.first_block;
}
__device__ __forceinline__ int team(const Plan& plan) { return block(plan) / plan.members; }
__device__ __forceinline__ int member(const Plan& plan) { return block(plan) % plan.members; }

// Warp w has rows 8w to 8w + 7 of a chunk.
template <int kRows>
__device__ __forceinline__ bool warp_has_rows() {
  return kRows == 8 * kWarps || warp() < kRows / 8;
}

struct Chunk {
  int index;         // within the launch
  bool first, last;  // of its batch
  float mean;        // 1 / the examples of its batch
  Update update;
};

}  // namespace mnisttrain::fused
