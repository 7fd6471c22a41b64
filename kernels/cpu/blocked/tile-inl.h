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

#include "kernels/gemm.h"
#include "support/arithmetic.h"

HWY_BEFORE_NAMESPACE();
namespace mnisttrain::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// The tile, one row of B and one value of A fill the registers: 15 of 16, or 29 of the 32 that
// AVX-512 and NEON have.
constexpr int kLanes = hn::MaxLanes(Floats());
constexpr int kTileRows = 6;
constexpr int kTileVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int kTileCols = kTileVectors * kLanes;

// Finishes the cells of C from (i, j) that one vector of sums covers. Only at C's edge may those be
// fewer than the vector has.
template <bool kAtEdge>
HWY_INLINE void store_vector(const Product& p, int i, int j, Vector sums) {
  const Floats d;
  if (!kAtEdge || j + kLanes <= p.n()) {
    Vector cells = hn::Mul(sums, hn::Set(d, p.alpha));
    if (p.beta != 0) cells = hn::MulAdd(hn::LoadU(d, &p.c(i, j)), hn::Set(d, p.beta), cells);
    hn::StoreU(cells, d, &p.c(i, j));
  } else {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(sums, d, lanes);
    for (int lane = 0; j + lane < p.n(); ++lane) p.store(i, j + lane, lanes[lane]);
  }
}

// The tile of a strip of C that starts at column j. The loops over it are unrolled, so that each
// sum is a register of its own.
template <int kRows, int kVectors, bool kAtEdge>
HWY_INLINE void multiply_tile(const Product& p, int j) {
  const Floats d;
  Vector sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    __builtin_prefetch(&p.c(i, j));  // it has the whole loop over k to arrive
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::Zero(d);
  }

  const float* a = p.a.data;
  const float* b = p.b.data + std::ptrdiff_t{j} * p.k();
  const std::ptrdiff_t a_down = p.a.row_step();
  const std::ptrdiff_t a_across = p.a.col_step();
#pragma GCC unroll 4
  for (int k = p.k(); k > 0; --k, a += a_across, b += kTileCols) {
    Vector b_row[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) b_row[v] = hn::Load(d, b + std::ptrdiff_t{v} * kLanes);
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
    for (int v = 0; v < kVectors; ++v) store_vector<kAtEdge>(p, i, j + v * kLanes, sums[i][v]);
  }
}

// The last tile of a strip gets a kernel of its own width.
template <int kRows, int kVectors = kTileVectors>
HWY_NOINLINE void multiply_last_tile(Product p, int j) {
  if constexpr (kVectors > 1) {
    if (ceil_div(p.n() - j, kLanes) < kVectors)
      return multiply_last_tile<kRows, kVectors - 1>(p, j);
  }
  multiply_tile<kRows, kVectors, true>(p, j);
}

// A product of at most kTileRows rows, whose B is packed into panels. It is passed by value, so
// that the stores to C cannot be suspected of changing it.
template <int kRows = kTileRows>
HWY_NOINLINE void multiply_strip(Product p) {
  if constexpr (kRows > 1) {
    if (p.m() < kRows) return multiply_strip<kRows - 1>(p);
  }
  int j = 0;
  for (; j + kTileCols <= p.n(); j += kTileCols) multiply_tile<kRows, kTileVectors, false>(p, j);
  if (j < p.n()) multiply_last_tile<kRows>(p, j);
}

}  // namespace mnisttrain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
