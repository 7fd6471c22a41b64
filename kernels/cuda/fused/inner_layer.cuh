// A layer that reads the units of the one below: a block's weights, and its three products.
#pragma once

#include "kernels/cuda/fused/exchange.cuh"
#include "kernels/cuda/fused/parameters.cuh"

namespace mnisttrain::fused {

// Some groups of a hidden layer's units, as Hᵀ [unit, row]. The unit after the last is always 1.
template <int kRows>
struct Units : TileGrid<> {
  __device__ Units(float* shared, int first_group, int groups, int width)
      : TileGrid{shared, groups, kRows / 8}, real_(width - first_group * kGroup - lane() / 4) {
    for (int pair = warp(); pair < groups * kRows / 16; pair += kWarps)
      activate(pair / (kRows / 16), pair % (kRows / 16), {});
  }

  __device__ __forceinline__ void activate(int group, int pair, Floats<4> sum) const {
    for (float& value : sum.at) value = group * kGroup == real_ ? 1 : relu(value);
    put(group, 2 * pair, split(sum));
  }

  // Takes a gradient back through the ReLU.
  __device__ __forceinline__ Floats<4> masked(int group, int pair, Floats<4> gradient) const {
    for (int i = 0; i < 4; ++i) {
      const bool passes = !is_zero(get(group, 2 * pair + i / 2), i % 2) & (group * kGroup < real_);
      gradient.at[i] = passes ? gradient.at[i] : 0;
    }
    return gradient;
  }

 private:
  int real_;  // This lane's unit of a group is real if group · kGroup is below it.
};

template <int kRows>
class InnerLayer {
 public:
  __device__ InnerLayer(const Launch& launch, float* shared, int layer)
      : plan(launch.plan_of(layer)),
        parameters(launch, shared, layer),
        dy{shared + plan.unit_gradients_at, plan.own_groups, kRows / 8},
        w_{shared + plan.weights_at, plan.own_groups, in_groups_},
        x_(shared + plan.pixels_at, member(plan) * in_groups_, in_groups_, plan.first.inputs),
        inputs_(launch.links + plan.below.units_at, plan.below.unit_parts,
                member(plan) * in_groups_, in_groups_, plan.below.groups),
        input_gradients_(launch.links + plan.below.gradients_at, plan.below.gradient_parts,
                         member(plan) * in_groups_, in_groups_, plan.below.groups) {
    for (int i = threadIdx.x; i < plan.own_groups * kGroup * kRows; i += kThreads) dy.data[i] = 0;
  }

  // Xᵀ = relu(the sum of the parts from below)
  __device__ __forceinline__ void receive_inputs(const Chunk& chunk) const {
    __syncthreads();
    inputs_.template receive<kUnitsAtOnce>(
        chunk.index, [&](int group, int pair, Floats<4> sum) { x_.activate(group, pair, sum); });
    __syncthreads();
  }

  // This block's part of Yᵀ = Wᵀ · Xᵀ, for its first `groups`.
  template <class Take>
  __device__ __forceinline__ void multiply_inputs(int groups, Take take) const {
    for_each_product<kRows>(w_, x_.transposed(), groups, take);
  }

  // Its part of dXᵀ = W · dYᵀ, where X > 0. The layer below waits for this, so it goes first.
  __device__ __forceinline__ void send_input_gradients(const Chunk& chunk) const {
    __syncthreads();
    for_each_product<kRows>(w_.transposed(), dy.transposed(), input_gradients_.groups,
                            [&](int group, int pair, Floats<4> dx) {
                              input_gradients_.send(chunk.index, group, pair, team_,
                                                    x_.masked(group, pair, dx));
                            });
    __syncthreads();
  }

  // dWᵀ = dYᵀ · X and its step, while the layers below are at work.
  __device__ __forceinline__ void descend(const Chunk& chunk) const {
#pragma unroll 1
    for (int task = warp(); task < (plan.own_groups + 1) / 2 * plan.own_slabs; task += kWarps) {
      const int group = task / plan.own_slabs * 2, slab = task % plan.own_slabs;
      const FourSums dw = multiply(dy, group, x_, 2 * slab);
#pragma unroll 1
      for (int i = 0; i < min(2, plan.own_groups - group); ++i)
        parameters.descend(parameters.of_first(group + i, slab), i == 0 ? dw.row(0) : dw.row(1),
                           chunk);
    }
  }

  const Plan& plan;
  const Parameters parameters;
  const TileGrid<> dy;  // dYᵀ [output, row]

 private:
  int in_groups_ = 2 * plan.own_slabs, team_ = team(plan);
  TileGrid<> w_;  // Wᵀ [output, input]
  Units<kRows> x_;
  Exchange<kRows> inputs_, input_gradients_;
};

}  // namespace mnisttrain::fused
