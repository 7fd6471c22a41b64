// The register tile of `blocked`: a few rows of C, a few vectors wide, that stay in registers for a
// whole pass over k. On AVX2 a step loads 2 vectors of B and 6 floats of A for 12 multiply-adds.

// Highway's include guard, which opens again for each instruction set.
#if defined(MNISTTRAIN_BLOCKED_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MNISTTRAIN_BLOCKED_TILE_INL_H
#undef MNISTTRAIN_BLOCKED_TILE_INL_H
#else
#define MNISTTRAIN_BLOCKED_TILE_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/cpu/blocked/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mnisttrain::HWY_NAMESPACE {

// The tile, one row of B and one value of A fill the registers: 15 of 16, or 29 of 32.
constexpr int kTileRows = 6;
constexpr int kTileVectors = kManyRegisters ? 4 : 2;
constexpr int kTileCols = kTileVectors * kLanes;

// The tile of a strip of C that starts at column j, from the panel of B at `b`. The loops over it
// are unrolled, so that each sum is a register of its own.
template <int kRows, int kVectors, bool kAtEdge>
HWY_INLINE void multiply_tile(const Product& p, int j, const float* b) {
  const Floats d;
  Vector sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      sums[i][v] = hn::Zero(d);
      // Cells have the whole loop over k to arrive. The tile before has fetched the first.
      if ((kVectors - 1 - v) * kLanes % kLineFloats == 0)
        __builtin_prefetch(&p.c(i, j) + (v + 1) * kLanes - 1);
    }
  }

  const float* a = p.a.data;
  const std::ptrdiff_t a_down = p.a.row_step();
  const std::ptrdiff_t a_across = p.a.col_step();
#pragma GCC unroll 4
  for (int k = p.k(); k > 0; --k, a += a_across, b += p.b.stride) {
    Vector b_row[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) b_row[v] = hn::LoadU(d, b + std::ptrdiff_t{v} * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      const Vector a_value = hn::Set(d, a[i * a_down]);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(a_value, b_row[v], sums[i][v]);
    }
  }

#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      if (kAtEdge && v == kVectors - 1) {
        store_vector<true>(p, i, j + v * kLanes, sums[i][v]);
      } else {
        store_vector<false>(p, i, j + v * kLanes, sums[i][v]);
      }
    }
  }
}

// The last tile of a strip gets a kernel of its own width.
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_last_tile(const Product& strip, int j, const float* b) {
  if constexpr (kVectors > 1) {
    if (ceil_div(strip.n() - j, kLanes) < kVectors)
      return multiply_last_tile<kRows, kVectors - 1>(strip, j, b);
  }
  multiply_tile<kRows, kVectors, true>(Product(strip), j, b);
}

// A product of at most kRows rows. B's panels are `panel_step` apart, and can be read in whole
// vectors.
template <int kRows = kTileRows, int kVectors = kTileVectors>
HWY_NOINLINE void multiply_strip(const Product& strip, std::ptrdiff_t panel_step) {
  if constexpr (kRows > 1) {
    if (strip.m() < kRows) return multiply_strip<kRows - 1, kVectors>(strip, panel_step);
  }
  const Product p = strip;  // so that the stores to C cannot be suspected of changing it
  const float* b = p.b.data;
  int j = 0;
  for (; j + kVectors * kLanes <= p.n(); j += kVectors * kLanes, b += panel_step)
    multiply_tile<kRows, kVectors, false>(p, j, b);
  if (j < p.n()) multiply_last_tile<kRows, kVectors>(strip, j, b);
}

// The last two strips share their rows evenly, since a low one would wait for its own sums.
HWY_INLINE int strip_rows(int left) {
  return left <= kTileRows ? left : left < 2 * kTileRows ? ceil_div(left, 2) : kTileRows;
}

}  // namespace mnisttrain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
