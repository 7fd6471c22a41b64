// A block of an MLP: for its team's hidden units, a part of the first layer and all of the second.
#pragma once

#include "kernels/cuda/fused/first_layer.cuh"
#include "kernels/cuda/fused/loss.cuh"

namespace mnisttrain::fused {

template <int kRows>
class Mlp {
 public:
  __device__ Mlp(const Launch& launch, float* shared)
      : first(launch, shared),
        loss(launch, shared),
        launch_(launch),
        plan_(launch.plan),
        h_(shared + plan_.units_at),
        dh_(shared + plan_.unit_gradients_at) {}

  // From here to the units' gradients, a warp keeps to its own eight rows.
  __device__ __forceinline__ void forward(const Chunk& chunk) const {
    if (!warp_has_rows<kRows>()) return;
    send_partial_units(chunk);        // W₁ᵀ · Xᵀ over this block's pixels
    add_up_units(chunk);              // Hᵀ = relu(the team's sum)
    if (speaks_) send_logits(chunk);  // Zᵀ = W₂ᵀ · Hᵀ over the team's units
  }

  __device__ void receive_gradients(const Chunk& chunk) const { loss.receive_gradients(chunk); }

  __device__ __forceinline__ void backward(const Chunk& chunk) const {
    if (warp_has_rows<kRows>()) find_unit_gradients();  // dHᵀ = W₂ · dZᵀ, where H > 0
    __syncthreads();
    first.descend(dh_, chunk);    // dW₁ᵀ = dHᵀ · X
    descend_second_layer(chunk);  // dW₂ᵀ = dZᵀ · H
  }

  const FirstLayer<kRows> first;
  Loss<kRows> loss;

 private:
  // A member can be a chunk ahead of another, so chunks take turns at two sets of slots.
  __device__ Mailbox<Floats<2>> team_mail(const Chunk& chunk) const {
    return {launch_.partial_units, chunk.index >> 1};
  }
  __device__ unsigned first_slot(int group, const Chunk& chunk) const {
    const int all_groups = ((chunk.index & 1) * plan_.teams + team_) * plan_.own_groups + group;
    return (all_groups * (kRows / 8) + warp()) * plan_.members * 32 + lane();
  }

  __device__ __forceinline__ void send_partial_units(const Chunk& chunk) const {
#pragma unroll 1
    for (int group = 0; group < plan_.own_groups; ++group)
      team_mail(chunk).send(first_slot(group, chunk) + 32 * member_,
                            first.template multiply<1>(group, chunk));
  }

  __device__ __forceinline__ void add_up_units(const Chunk& chunk) const {
#pragma unroll 1
    for (int group = 0; group < plan_.own_groups; ++group) {
      const unsigned slot = first_slot(group, chunk);
      Floats<2> h = team_mail(chunk).template sum<kMlpTeam>(slot, slot + 32 * plan_.members);
      const int unit = (team_ * plan_.own_groups + group) * kGroup + lane() / 4;
      // The unit that carries the bias has weights too, which are neither used nor stored.
      for (float& value : h.at) value = unit == plan_.first.outputs ? 1 : relu(value);
      h_.own(group) = split(h.at[0], h.at[1]);
    }
  }

  __device__ __forceinline__ void send_logits(const Chunk& chunk) const {
#pragma unroll 1
    for (int band = 0; band < plan_.bands; ++band) {
      Sums z[2];
#pragma unroll 1
      for (int group = 0; group < plan_.own_groups; ++group) {
        const TwoTiles w = first.parameters.tiles(first.parameters.of_second(group, band));
        const Tile h = transposed(h_.own(group));
        for (int i = 0; i < 2; ++i) z[i].add(w.at[i], h);
      }
      loss.send_logits(team_, band, {z[0][0], z[0][1], z[1][0], z[1][1]}, chunk);
    }
  }

  __device__ __forceinline__ void find_unit_gradients() const {
#pragma unroll 1
    for (int group = 0; group < plan_.own_groups; ++group) {
      Sums dh;
#pragma unroll 1
      for (int band = 0; band < plan_.bands; ++band) {
        const TwoTiles w = first.parameters.tiles(first.parameters.of_second(group, band));
        for (int i = 0; i < 2; ++i)
          dh.add(transposed(w.at[i]), transposed(loss.gradients.own(2 * band + i)));
      }
      const Tile h = h_.own(group);
      dh_.own(group) = split(is_zero(h, 0) ? 0 : dh[0], is_zero(h, 1) ? 0 : dh[1]);
    }
  }

  // A warp takes a group and a band. The last warps come first, since they had the fewest slabs.
  __device__ __forceinline__ void descend_second_layer(const Chunk& chunk) const {
#pragma unroll 1
    for (int task = kWarps - 1 - warp(); task < plan_.own_groups * plan_.bands; task += kWarps) {
      const int group = task >> (plan_.bands / 2);  // there are 1, 2 or 4 bands
      const int band = task & (plan_.bands - 1);
      Sums dw[2][2];
#pragma unroll
      for (int row = 0; row < kRows; row += 16) {
        const TwoTiles h = h_.at(group, row);
        for (int i = 0; i < 2; ++i) {
          const TwoTiles dz = loss.gradients.at(2 * band + i, row);
          for (int half = 0; half < 2; ++half) dw[half][i].add(dz.at[half], h.at[half]);
        }
      }
      Floats<4> total;
      for (int i = 0; i < 4; ++i) total.at[i] = dw[0][i / 2][i % 2] + dw[1][i / 2][i % 2];
      first.parameters.descend(first.parameters.of_second(group, band), total, chunk);
    }
  }

  const Launch& launch_;
  const Plan& plan_;
  TileMatrix<kRows> h_, dh_;
  int team_ = team(plan_), member_ = member(plan_);
  // Whether this warp sends its rows' logits for the team. Four in a row run side by side.
  bool speaks_ = warp() / 4 % plan_.members == member_;
};

}  // namespace mnisttrain::fused
