// A block's share of the parameters. The weights that it multiplies stay in shared memory for the
// whole launch, and so does the optimizer's state if there is room.
#pragma once

#include "kernels/cuda/fused/tile_grid.cuh"
#include "kernels/cuda/runtime/update.cuh"

namespace mnisttrain::fused {

// They lie in pairs of tiles, as a warp multiplies them. The first layer's are [groups, slabs],
// each the tiles [output, pixel] of the even and of the odd pixels. A second layer's follow as
// [groups, bands], each two tiles [class, unit]; all members of a team have these, and update them
// alike. In the layers above the first, a slab's two tiles are its two groups of units, and all
// tiles lie as a TileGrid has them.
class Parameters {
 public:
  __device__ Parameters(const Launch& launch, float* shared, int layer = 0)
      : plan_(launch.plan_of(layer)),
        inner_(layer > 0),
        global_(launch.memory.parameters),
        split_values_(shared + plan_.weights_at) {
    const auto array = [&](int which) {
      const int at = plan_.arrays_at[which];
      return at >= 0 ? shared + at
                     : launch.overflow + plan_.overflow_at +
                           (kArrays * block(plan_) + which) * plan_.floats;
    };
    values_ = array(kValues), first_moments_ = array(kFirstMoments), sums_ = array(kSums);
    second_moments_ = global_.second_moments ? array(kSecondMoments) : nullptr;

#pragma unroll 1
    for (int i = threadIdx.x; i < plan_.floats; i += kThreads) {
      const std::ptrdiff_t home = home_of(i);
      values_[i] = home < 0 ? 0 : global_.values[home];
      first_moments_[i] = home < 0 ? 0 : global_.first_moments[home];
      if (second_moments_) second_moments_[i] = home < 0 ? 0 : global_.second_moments[home];
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 4 * threadIdx.x; i < plan_.floats; i += 4 * kThreads)
      set_tiles(i, floats_at<4>(values_ + i));
  }

  __device__ void store() const {
#pragma unroll 1
    for (int i = threadIdx.x; i < plan_.floats; i += kThreads) {
      const std::ptrdiff_t home = home_of(i);
      if (home < 0) continue;
      global_.values[home] = values_[i];
      global_.first_moments[home] = first_moments_[i];
      if (second_moments_) global_.second_moments[home] = second_moments_[i];
    }
  }

  // Where this lane's four start.
  __device__ int of_first(int group, int slab) const {
    return (group * plan_.own_slabs + slab) * kPairFloats + 4 * lane();
  }
  __device__ int of_second(int group, int band) const {
    return plan_.first_floats + (group * plan_.bands + band) * kPairFloats + 4 * lane();
  }

  __device__ TwoTiles& tiles(int i) const {
    return *reinterpret_cast<TwoTiles*>(split_values_ + i);
  }

  // Takes the gradient of the chunk's summed loss. The batch's last chunk makes the step.
  __device__ __forceinline__ void descend(int i, Floats<4> gradient, const Chunk& chunk) const {
    if (!chunk.first) gradient += floats_at<4>(sums_ + i);
    if (!chunk.last) {
      floats_at<4>(sums_ + i) = gradient;
      return;
    }
    gradient *= chunk.mean;
    set_tiles(i, update_four(chunk.update, gradient, values_, first_moments_, second_moments_, i));
  }

 private:
  static constexpr int kPairFloats = 2 * 8 * 8;

  __device__ __forceinline__ void set_tiles(int i, const Floats<4>& values) const {
    if (inner_) return TileGrid<>{split_values_ + i - 4 * lane(), 1, 2}.put(0, 0, split(values));
    tiles(i) = split(values);
  }

  // Where parameter i lies in the model's flat arrays; -1 for padding.
  __device__ std::ptrdiff_t home_of(int i) const {
    const int first_group = team(plan_) * plan_.own_groups;
    const int row = i / 16 % 8, column = i / 4 % 4 * 2 + i % 2, tile = i / 2 % 2;
    if (i >= plan_.first_floats) {
      const int pair = (i - plan_.first_floats) / kPairFloats;
      return plan_.last.at((first_group + pair / plan_.bands) * kGroup + column,
                           pair % plan_.bands * kBand + 8 * tile + row);
    }
    const int pair = i / kPairFloats,
              slab = member(plan_) * plan_.own_slabs + pair % plan_.own_slabs;
    return plan_.first.at(slab * kSlab + (inner_ ? 8 * tile + column : 2 * column + tile),
                          (first_group + pair / plan_.own_slabs) * kGroup + row);
  }

  const Plan& plan_;
  bool inner_;
  const ParameterArrays& global_;
  float *split_values_, *values_, *first_moments_, *second_moments_;
  float* sums_;  // of the gradients of a batch's chunks so far
};

}  // namespace mnisttrain::fused
