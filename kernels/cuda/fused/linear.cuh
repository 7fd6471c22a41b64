// A block of a linear model: a few slabs of pixels, and their weights for all classes.
#pragma once

#include "kernels/cuda/fused/first_layer.cuh"
#include "kernels/cuda/fused/loss.cuh"

namespace mnisttrain::fused {

template <int kRows>
struct Linear {
  __device__ Linear(const Launch& launch, float* shared)
      : first(launch, shared), loss(launch, shared), plan(launch.plan) {}

  __device__ __forceinline__ void forward(const Chunk& chunk) const {
    if (!warp_has_rows<kRows>()) return;
#pragma unroll 1
    for (int band = 0; band < plan.bands; ++band)  // Zᵀ = Wᵀ · Xᵀ
      loss.send_logits(blockIdx.x, band, first.template multiply<2>(2 * band, chunk), chunk);
  }

  __device__ void receive_gradients(const Chunk& chunk) const { loss.receive_gradients(chunk); }

  __device__ __forceinline__ void backward(const Chunk& chunk) const {
    __syncthreads();
    first.descend(loss.gradients, chunk);  // dWᵀ = dZᵀ · X
  }

  const FirstLayer<kRows> first;
  Loss<kRows> loss;
  const Plan& plan;
};

}  // namespace mnisttrain::fused
