// cuda_fused's kernel. Each block keeps its share of the weights from the first step to the last.
// docs/ladder.md has a diagram.
#pragma once

#include "kernels/cuda/fused/deep.cuh"
#include "kernels/cuda/fused/linear.cuh"
#include "kernels/cuda/fused/mlp.cuh"

namespace mnisttrain::fused {

// A Model is one block's part of the model. In a deep one, some have no pixels, or no loss.
template <class Model, class... Where>
__device__ __forceinline__ void train(const Launch& launch, float* shared, Where... layer) {
  const Plan& plan = launch.plan;
  Model model(launch, shared, layer...);
  constexpr bool kHasPixels = requires(Model m) { m.first.await_pixels(); };
  constexpr bool kHasLoss = requires(Model m) { m.loss; };
  Chunk chunk{};
  for (int step = 0; step < launch.steps; ++step) {
#pragma unroll 1
    for (int part = 0; part < plan.chunks; ++part, ++chunk.index) {
      chunk.first = part == 0;
      chunk.last = part == plan.chunks - 1;

      if constexpr (kHasPixels) model.first.await_pixels();
      model.forward(chunk);  // sends a part of the next layer's inputs, or of the logits Z

      // While that is under way, ask for what comes later.
      if constexpr (kHasPixels) {
        if (!chunk.last || step < launch.steps - 1) model.first.fetch(chunk.index + 1);
      }
      chunk.update = launch.updates[step];
      chunk.mean = 1.0F / min(plan.batch_size, launch.examples - step * plan.batch_size);

      if constexpr (kHasLoss) model.loss.find_gradients(chunk);  // sends dZ for a few rows
      model.receive_gradients(chunk);  // of this block's outputs, for all rows
      model.backward(chunk);           // the gradients of its weights, and their step
    }
  }
  __syncthreads();
  model.first.parameters.store();
  if constexpr (kHasLoss) model.loss.store_tally();
}

// `Tag` tells the copies of translation units apart, which may be built for other architectures.
template <class Tag, int kRows>
__global__ __launch_bounds__(kThreads, 1) void kernel(const __grid_constant__ Launch launch) {
  extern __shared__ __align__(16) float shared[];
  if (!launch.plan.has_hidden) return train<Linear<kRows>>(launch, shared);
  if (launch.inner_layers == 0) return train<Mlp<kRows>>(launch, shared);
  if (blockIdx.x < launch.plan.blocks) return train<Bottom<kRows>>(launch, shared);
  int layer = launch.inner_layers;
  while (blockIdx.x < launch.inner_plans[layer - 1].first_block) --layer;
  __builtin_assume(layer > 0);
  if (layer < launch.inner_layers) return train<Middle<kRows>>(launch, shared, layer);
  train<Top<kRows>>(launch, shared, layer);
}

template <class Tag>
Kernels kernels_of() {
  return {kernel<Tag, kChunkRows[0]>, kernel<Tag, kChunkRows[1]>, kernel<Tag, kChunkRows[2]>};
}

}  // namespace mnisttrain::fused
