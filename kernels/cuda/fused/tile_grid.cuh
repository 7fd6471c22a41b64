// Matrices of tiles that a warp can read as they are or transposed. The layers between the pixels
// and the logits need that, since each of their matrices is in two of their three products.
#pragma once

#include "kernels/cuda/fused/tiles.cuh"
#include "kernels/cuda/runtime/async_copy.cuh"

namespace mnisttrain::fused {

// A view of tiles in shared memory. Each lies as its 8×8 heads and then its 8×8 tails.
template <bool kTransposed = false>
struct TileGrid {
  static constexpr int kTileFloats = 64;

  __device__ TileGrid<!kTransposed> transposed() const { return {data, cols, rows, across, down}; }

  __device__ float* at(int i, int j) const { return data + (i * down + j * across) * kTileFloats; }

  __device__ Tile get(int i, int j) const {
    return {__float_as_uint(at(i, j)[lane()]), __float_as_uint(at(i, j)[lane() + 32])};
  }
  __device__ void put(int i, int j, Tile tile) const {
    at(i, j)[lane()] = __uint_as_float(tile.heads);
    at(i, j)[lane() + 32] = __uint_as_float(tile.tails);
  }
  __device__ void put(int i, int j, const TwoTiles& two) const {
    for (int n = 0; n < 2; ++n) put(i, j + n, two.at[n]);
  }

  // For `load`, each eight lanes name the heads or the tails of a tile. Past the edge, any will do.
  __device__ unsigned name(int i, bool tails) const {
    return shared_address(at(min(i, rows - 1), 0) + 32 * tails + lane() % 8 * 4);
  }

  // Those four, k tiles further to the right.
  __device__ __forceinline__ uint4 load(unsigned named, int k) const {
    const unsigned address = named + k * across * sizeof(float) * kTileFloats;
    uint4 four;
    if constexpr (kTransposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
                   : "r"(address));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w)
                   : "r"(address));
    }
    return four;
  }

  float* data;
  int rows, cols;               // in tiles
  int down = cols, across = 1;  // how many tiles it is to the next in that direction
};

// 2×2 tiles of sums.
struct FourSums {
  __device__ float at(int i, int j, int e) const {
    return heads[j][2 * i + e] + tails[j][2 * i + e] * (1 / kTailScale);
  }
  __device__ Floats<4> row(int i) const {
    return {at(i, 0, 0), at(i, 0, 1), at(i, 1, 0), at(i, 1, 1)};
  }
  __device__ Floats<4> left() const { return {at(0, 0, 0), at(0, 0, 1), at(1, 0, 0), at(1, 0, 1)}; }

  float heads[2][4], tails[2][4];
};

// Those of A · Bᵀ from tile (i, j) on.
template <class A, class B>
__device__ __forceinline__ FourSums multiply(const A& a, int i, const B& b, int j) {
  const unsigned eight = lane() / 8;
  const unsigned of_a = a.name(i + eight % 2, eight / 2),
                 of_b = b.name(j + eight / 2, eight % 2 == 0);
  FourSums sums{};
#pragma unroll 2
  for (int k = 0; k < a.cols; ++k) {
    const uint4 x = a.load(of_a, k);  // both tiles' heads, and then their tails
    const uint4 y = b.load(of_b, k);  // one tile's tails and heads, and then the other's
    mma(sums.heads[0], x.x, x.y, y.y);
    mma(sums.heads[1], x.x, x.y, y.w);
    mma(sums.tails[0], x, y.x, y.y);  // a.heads · b.tails + a.tails · b.heads
    mma(sums.tails[1], x, y.z, y.w);
  }
  return sums;
}

// A · Bᵀ has a column for each row of the chunk, and a "pair" is two tiles, or 16 of those. The
// warps share out its first `groups` rows of tiles, and call take(group, pair, values).
template <int kRows, class A, class B, class Take>
__device__ __forceinline__ void for_each_product(const A& a, const B& b, int groups, Take take) {
  constexpr unsigned kPairs = kRows / 16;
  const int pair = warp() % kPairs;
#pragma unroll 1
  for (int group = warp() / kPairs * 2; group < groups; group += kWarps / kPairs * 2) {
    const FourSums sums = multiply(a, group, b, 2 * pair);
    take(group, pair, sums.row(0));
    if (group + 1 < groups) take(group + 1, pair, sums.row(1));
  }
}

}  // namespace mnisttrain::fused
