// The layer that reads the pixels: a block's slabs of a chunk, and their products with its weights.
#pragma once

#include "kernels/cuda/fused/parameters.cuh"
#include "kernels/cuda/runtime/async_copy.cuh"

namespace mnisttrain::fused {

template <int kRows>
class FirstLayer {
 public:
  __device__ FirstLayer(const Launch& launch, float* shared)
      : parameters(launch, shared),
        launch_(launch),
        plan_(launch.plan),
        pixels_(shared + plan_.pixels_at) {
    fetch(0);
  }

  // There is room for two chunks, so the next one arrives while this one is in use. The later
  // warps copy, since the first ones have the losses to find.
  __device__ __forceinline__ void fetch(int chunk) const {
    const float* from = reinterpret_cast<const float*>(launch_.pixels) +
                        (chunk * plan_.slabs + first_slab_) * kSlabFloats + 4 * lane();
#pragma unroll 1
    for (int s = kWarps - 1 - warp(); s < plan_.own_slabs; s += kWarps) {
#pragma unroll
      for (int i = 0; i < kSlabFloats; i += 4 * 32)
        copy_async<4>(slab(chunk, s) + 4 * lane() + i, from + s * kSlabFloats + i);
    }
    commit_copies();
  }

  // Also for the weights of the last step.
  static __device__ __forceinline__ void await_pixels() {
    await_copies<0>();
    __syncthreads();
  }

  // This block's part of Yᵀ = Wᵀ · Xᵀ: a tile for each of kGroups groups, of the warp's eight rows.
  template <int kGroups>
  __device__ __forceinline__ Floats<2 * kGroups> multiply(int first_group,
                                                          const Chunk& chunk) const {
    Sums sums[kGroups];
#pragma unroll 4 / kGroups
    for (int s = 0; s < plan_.own_slabs; ++s) {
      // A row is four words, so lane 4g + t of warp w gets pixels 4t to 4t + 3 of row 8w + g.
      const unsigned x = __float_as_uint(slab(chunk.index, s)[threadIdx.x]);
      for (int i = 0; i < kGroups; ++i)
        sums[i].add(parameters.tiles(parameters.of_first(first_group + i, s)), even_bytes(x),
                    odd_bytes(x));
    }
    Floats<2 * kGroups> y;
    for (int i = 0; i < 2 * kGroups; ++i) y.at[i] = sums[i / 2][i % 2] * kSubnormalPixelScale;
    return y;
  }

  // The same for one group and 16 rows, over the slabs first, first + kStep, and so on.
  template <int kStep>
  __device__ __forceinline__ Floats<4> multiply_slice(int group, int row, int first,
                                                      const Chunk& chunk) const {
    Sums sums[2];
#pragma unroll 4
    for (int s = first; s < plan_.own_slabs; s += kStep) {
      const TwoTiles w = parameters.tiles(parameters.of_first(group, s));
      for (int i = 0; i < 2; ++i) {
        const unsigned x =
            __float_as_uint(slab(chunk.index, s)[(row + 8 * i) * kRowFloats + lane()]);
        sums[i].add(w, even_bytes(x), odd_bytes(x));
      }
    }
    return Floats<4>{sums[0][0], sums[0][1], sums[1][0], sums[1][1]} *= kSubnormalPixelScale;
  }

  // dWᵀ = dYᵀ · X and its step. The warps take turns at the pairs of a group and a slab.
  __device__ __forceinline__ void descend(const TileMatrix<kRows>& dy, const Chunk& chunk) const {
#pragma unroll 1
    for (int task = warp(); task < plan_.own_groups * plan_.own_slabs; task += kWarps) {
      const int group = task * slabs_inverse_ >> 20, s = task - group * plan_.own_slabs;
      const auto tiles_at = [&](int row) { return dy.at(group, row); };
      parameters.descend(parameters.of_first(0, task),
                         weight_gradients(tiles_at, slab(chunk.index, s)), chunk);
    }
  }

  // The same for a block with many slabs and registers to spare, in which a group's dYᵀ stays.
  __device__ __forceinline__ void descend_by_groups(const TileMatrix<kRows>& dy,
                                                    const Chunk& chunk) const {
    int s = warp();
#pragma unroll 1
    for (int group = 0; group < plan_.own_groups; ++group, s -= plan_.own_slabs) {
      TwoTiles held[kRows / 16];
      for (int i = 0; i < kRows / 16; ++i) held[i] = dy.at(group, 16 * i);
      const auto tiles_at = [&](int row) { return held[row / 16]; };
#pragma unroll 1
      for (; s < plan_.own_slabs; s += kWarps)
        parameters.descend(parameters.of_first(group, s),
                           weight_gradients(tiles_at, slab(chunk.index, s)), chunk);
    }
  }

  const Parameters parameters;

 private:
  static constexpr int kRowFloats = kSlab / 4, kSlabFloats = kRows * kRowFloats;

  static __device__ unsigned even_bytes(unsigned word) { return word & 0x00ff00ff; }
  static __device__ unsigned odd_bytes(unsigned word) { return __byte_perm(word, 0, 0x4341); }

  // [kRows, kSlab] bytes
  __device__ float* slab(int chunk, int index) const {
    return pixels_ + (2 * index + (chunk & 1)) * kSlabFloats;
  }

  // Each lane gets those of the four weights that it multiplied. Two sets of sums halve the wait
  // for one product after another.
  template <class TilesAt>
  static __device__ __forceinline__ Floats<4> weight_gradients(TilesAt dy_at, const float* slab) {
    Sums even[2], odd[2];
#pragma unroll
    for (int row = 0; row < kRows; row += 32) {
      // For every eight rows, lane 4g + t gets pixels 2g and 2g + 1 of rows 2t and 2t + 1.
      unsigned x[2][2];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(x[0][0]), "=r"(x[0][1]), "=r"(x[1][0]), "=r"(x[1][1])
                   : "r"(shared_address(slab + lane() * kRowFloats) + row * kSlab));
      for (int i = 0; i < 2; ++i) {
        const TwoTiles a = dy_at(row + 16 * i);
        even[i].add(a, even_bytes(x[i][0]), even_bytes(x[i][1]));
        odd[i].add(a, odd_bytes(x[i][0]), odd_bytes(x[i][1]));
      }
    }
    Floats<4> dw{};
    for (int i = 0; i < 2; ++i) dw += {even[i][0], even[i][1], odd[i][0], odd[i][1]};
    return dw *= kSubnormalPixelScale;
  }

  const Launch& launch_;
  const Plan& plan_;
  float* pixels_;
  int first_slab_ = member(plan_) * plan_.own_slabs;
  int slabs_inverse_ = (1 << 20) / plan_.own_slabs + 1;  // exact for as many tasks as can fit
};

}  // namespace mnisttrain::fused
