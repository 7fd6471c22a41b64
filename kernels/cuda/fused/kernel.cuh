// cuda_fused's kernel. Each block keeps its share of the weights from the first step to the last.
// docs/ladder.md has a diagram.
#pragma once

#include "kernels/cuda/fused/linear.cuh"
#include "kernels/cuda/fused/mlp.cuh"

namespace mnisttrain::fused {

template <class Model>
__device__ __forceinline__ void train(const Launch& launch, float* shared) {
  const Plan& plan = launch.plan;
  Model model(launch, shared);
  Chunk chunk{};
  for (int step = 0; step < launch.steps; ++step) {
#pragma unroll 1
    for (int part = 0; part < plan.chunks; ++part, ++chunk.index) {
      chunk.first = part == 0;
      chunk.last = part == plan.chunks - 1;

      model.first.await_pixels();
      model.forward(chunk);  // sends a part of the logits Z

      // While that is under way, ask for what comes later.
      if (!chunk.last || step < launch.steps - 1) model.first.fetch(chunk.index + 1);
      chunk.update = launch.updates[step];
      chunk.mean = 1.0F / min(plan.batch_size, launch.examples - step * plan.batch_size);

      model.loss.find_gradients(chunk);     // adds up Z for a few rows, and sends their dZ
      model.loss.receive_gradients(chunk);  // dZ for all rows
      model.backward(chunk);                // the gradients of this block's weights, and their step
    }
  }
  __syncthreads();
  model.first.parameters.store();
  model.loss.store_tally();
}

// `Tag` tells the copies of translation units apart, which may be built for other architectures.
template <class Tag, int kRows>
__global__ __launch_bounds__(kThreads, 1) void kernel(const __grid_constant__ Launch launch) {
  extern __shared__ __align__(16) float shared[];
  if (launch.plan.has_hidden) return train<Mlp<kRows>>(launch, shared);
  train<Linear<kRows>>(launch, shared);
}

template <class Tag>
Kernels kernels_of() {
  return {kernel<Tag, kChunkRows[0]>, kernel<Tag, kChunkRows[1]>, kernel<Tag, kChunkRows[2]>};
}

}  // namespace mnisttrain::fused
