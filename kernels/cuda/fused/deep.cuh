// The blocks of a model with several hidden layers. Each layer has blocks of its own, so it takes
// its optimizer's step while the others are at work.
//
//               parts of H₁              parts of H₂            parts of Z
//    ┌────────┐ ───────────► ┌────────┐ ───────────► ┌────────┐ ─────────► ┌──────┐
//    │ Bottom │              │ Middle │              │  Top   │            │ Loss │
//    └────────┘ ◄─────────── └────────┘ ◄─────────── └────────┘ ◄───────── └──────┘
//        W₁     parts of dH₁     W₂     parts of dH₂   W₃, W₄       dZ
#pragma once

#include <climits>

#include "kernels/cuda/fused/first_layer.cuh"
#include "kernels/cuda/fused/inner_layer.cuh"
#include "kernels/cuda/fused/loss.cuh"

namespace mnisttrain::fused {

// What a block's team sends to the layer above, and gets back.
template <int kRows>
struct Outputs {
  __device__ Outputs(const Launch& launch, const Plan& plan)
      : units(launch.links + plan.above.units_at, plan.above.unit_parts,
              team(plan) * plan.own_groups, plan.own_groups, plan.above.groups),
        gradients(launch.links + plan.above.gradients_at, plan.above.gradient_parts,
                  team(plan) * plan.own_groups, plan.own_groups, plan.above.groups),
        part(member(plan)) {}

  const Exchange<kRows> units, gradients;
  const int part;
};

// A block of the first layer, which reads the pixels.
template <int kRows>
class Bottom {
 public:
  __device__ Bottom(const Launch& launch, float* shared)
      : first(launch, shared),
        outputs_(launch, launch.plan),
        dh_(shared + launch.plan.unit_gradients_at),
        slices_(reinterpret_cast<Floats<4>*>(shared + launch.plan.units_at)) {
    for (int group = 0; group < launch.plan.own_groups && warp_has_rows<kRows>(); ++group)
      dh_.own(group) = {};
  }

  // A chunk has fewer pairs than the block has warps, so each warp takes only a slice of the slabs.
  __device__ __forceinline__ void forward(const Chunk& chunk) const {
    constexpr unsigned kPairs = kRows / 16, kSlices = kWarps / kPairs;
    const int pair = warp() % kPairs, slice = warp() / kPairs, groups = outputs_.units.groups;
#pragma unroll 1
    for (int group = 0; group < groups; ++group)
      slices_[group * kThreads + threadIdx.x] =
          first.template multiply_slice<kSlices>(group, 16 * pair, slice, chunk);
    __syncthreads();
#pragma unroll 1
    for (int group = slice; group < groups; group += kSlices) {
      Floats<4> sum{};
      for (int s = 0; s < kSlices; ++s)
        sum += slices_[group * kThreads + (s * kPairs + pair) * 32 + lane()];
      outputs_.units.send(chunk.index, group, pair, outputs_.part, sum);
    }
  }

  __device__ __forceinline__ void receive_gradients(const Chunk& chunk) const {
    outputs_.gradients.template receive<kGradientsAtOnce>(
        chunk.index,
        [&](int group, int pair, Floats<4> dh) { dh_.at(group, 16 * pair) = split(dh); });
  }

  __device__ __forceinline__ void backward(const Chunk& chunk) const {
    __syncthreads();
    first.descend_by_groups(dh_, chunk);  // dW₁ᵀ = dHᵀ · X
  }

  const FirstLayer<kRows> first;

 private:
  Outputs<kRows> outputs_;
  TileMatrix<kRows> dh_;
  Floats<4>* slices_;  // [groups, threads]
};

// A block of a layer between two other hidden layers.
template <int kRows>
class Middle {
 public:
  __device__ Middle(const Launch& launch, float* shared, int layer)
      : first(launch, shared, layer), outputs_(launch, first.plan) {}

  __device__ __forceinline__ void forward(const Chunk& chunk) const {
    first.receive_inputs(chunk);
    first.multiply_inputs(outputs_.units.groups, [&](int group, int pair, Floats<4> y) {
      outputs_.units.send(chunk.index, group, pair, outputs_.part, y);
    });
  }

  __device__ __forceinline__ void receive_gradients(const Chunk& chunk) const {
    outputs_.gradients.template receive<kGradientsAtOnce>(
        chunk.index,
        [&](int group, int pair, Floats<4> dy) { first.dy.put(group, 2 * pair, split(dy)); });
  }

  __device__ __forceinline__ void backward(const Chunk& chunk) const {
    first.send_input_gradients(chunk);
    first.descend(chunk);
  }

  const InnerLayer<kRows> first;

 private:
  Outputs<kRows> outputs_;
};

// A block of the last hidden layer. As in an Mlp, its team adds up its own units, and holds their
// rows of the last layer.
template <int kRows>
class Top {
 public:
  __device__ Top(const Launch& launch, float* shared, int layer)
      : first(launch, shared, layer),
        loss(launch, shared, layer),
        launch_(launch),
        plan_(first.plan),
        h_(shared + plan_.units_at, team_ * plan_.own_groups, plan_.own_groups,
           plan_.first.outputs),
        w_{shared + plan_.weights_at + plan_.first_floats, 2 * plan_.bands, plan_.own_groups, 1,
           2 * plan_.bands},
        dz_{shared + plan_.logit_gradients_at, 2 * plan_.bands, kRows / 8} {}

  __device__ __forceinline__ void forward(const Chunk& chunk) const {
    first.receive_inputs(chunk);
    find_units(chunk);
    __syncthreads();
    if (!speaks_) return;
#pragma unroll 1
    for (int band = 0; band < plan_.bands; ++band) {  // Zᵀ = Wᵀ · Hᵀ over the team's units
      const Floats<4> z = multiply(w_, 2 * band, h_.transposed(), warp()).left();
      loss.send_logits(team_, band, z, chunk);
    }
  }

  __device__ __forceinline__ void receive_gradients(const Chunk& chunk) const {
    loss.receive_gradients(chunk, [&](int group, Tile dz) { dz_.put(group, warp(), dz); });
    __syncthreads();
    for_each_product<kRows>(w_.transposed(), dz_.transposed(), plan_.own_groups,
                            [&](int group, int pair, Floats<4> dh) {  // dHᵀ = W · dZᵀ
                              first.dy.put(group, 2 * pair, split(h_.masked(group, pair, dh)));
                            });
  }

  __device__ __forceinline__ void backward(const Chunk& chunk) const {
    first.send_input_gradients(chunk);
    first.descend(chunk);
#pragma unroll 1
    for (int task = kWarps - 1 - warp(); task < plan_.own_groups * plan_.bands; task += kWarps) {
      const int group = task >> (plan_.bands / 2), band = task & (plan_.bands - 1);  // 1, 2 or 4
      first.parameters.descend(first.parameters.of_second(group, band),
                               multiply(dz_, 2 * band, h_, group).left(), chunk);  // dZᵀ · H
    }
  }

  const InnerLayer<kRows> first;
  Loss<kRows> loss;

 private:
  // A member can be a chunk ahead of another, so chunks take turns at two sets of slots.
  __device__ __forceinline__ void find_units(const Chunk& chunk) const {
    const int set = (chunk.index & 1) * plan_.teams + team_, round = chunk.index >> 1;
    const Exchange<kRows> parts(launch_.partial_units, plan_.members, set * plan_.own_groups,
                                plan_.own_groups, INT_MAX);
    const auto activate = [&](int group, int pair, Floats<4> y) { h_.activate(group, pair, y); };
    first.multiply_inputs(plan_.own_groups, [&](int group, int pair, Floats<4> y) {
      plan_.members == 1 ? activate(group, pair, y) : parts.send(round, group, pair, member_, y);
    });
    if (plan_.members > 1) parts.template receive<kUnitsAtOnce, false>(round, activate);
  }

  const Launch& launch_;
  const Plan& plan_;
  int team_ = team(plan_), member_ = member(plan_);
  // Whether this warp sends its rows' logits for the team. Four in a row run side by side.
  bool speaks_ = warp_has_rows<kRows>() && warp() / 4 % plan_.members == member_;
  Units<kRows> h_;
  TileGrid<> w_, dz_;  // the last layer's Wᵀ [class, unit], and dZᵀ [class, row]
};

}  // namespace mnisttrain::fused
