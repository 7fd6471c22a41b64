// Converts an operand of `tensor` to tiles. A word pairs the places k and k + 16. Any pairing would
// do if A and B agree on it, and with this one no value has to move within its vector.
#include <bit>

#include "kernels/cpu/tensor/tensor.h"
#include "support/vectorise.h"

namespace mnisttrain::tensor {
namespace {

// The upper half of the result is the nearest bfloat16. NaN stays NaN.
inline std::uint32_t rounded(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc00000 : bits + 0x7fff + (bits >> 16 & 1);
}

inline std::uint32_t pair_of(float first, float second) {
  return rounded(first) >> 16 | (rounded(second) & 0xffff0000);
}

// Goes along the rows as they are stored, whichever way that is.
FOR_EACH_VECTOR_WIDTH void pack_whole(const float* from, std::ptrdiff_t stride,
                                      std::ptrdiff_t to_partner, bool transposing, Tile& tile) {
  alignas(64) std::uint32_t spare[4][256];
  std::uint32_t* const result = &tile.words[0][0];
  std::uint32_t* __restrict const pairs = transposing ? spare[0] : result;
  for (int i = 0; i < 16; ++i, from += stride) {
    __builtin_prefetch(from + 64, 0, 2), __builtin_prefetch(from + to_partner + 64, 0, 2);
#pragma omp simd
    for (int j = 0; j < 16; ++j) pairs[16 * i + j] = pair_of(from[j], from[j + to_partner]);
  }
  // Interleaving the first half of the words with the second, four times over, transposes them.
  for (int round = 0; round < 4 && transposing; ++round) {
    std::uint32_t* __restrict const to = round < 3 ? spare[round + 1] : result;
#pragma omp simd
    for (int n = 0; n < 128; ++n)
      to[2 * n] = spare[round][n], to[2 * n + 1] = spare[round][n + 128];
  }
}

}  // namespace

void pack_tile(const Operand& x, int row, int k, bool by_pairs, Tile& tile) {
  if (row + 16 <= x.rows && k + kBlock <= x.cols)
    return pack_whole(&x(row, k), x.stride, 16 * x.col_step(), x.transposed != by_pairs, tile);
  float padded[16][kBlock]{};
  for (int i = 0; i < std::min(16, x.rows - row); ++i) {
    for (int j = 0; j < std::min(kBlock, x.cols - k); ++j) padded[i][j] = x(row + i, k + j);
  }
  pack_whole(padded[0], kBlock, 16, by_pairs, tile);
}

}  // namespace mnisttrain::tensor
