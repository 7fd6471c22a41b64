// Packing for `blocked`: copies that lay operands out in the order the register tile reads them.

// Highway's include guard, which opens again for each instruction set.
#if defined(MNISTTRAIN_BLOCKED_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MNISTTRAIN_BLOCKED_PACK_INL_H
#undef MNISTTRAIN_BLOCKED_PACK_INL_H
#else
#define MNISTTRAIN_BLOCKED_PACK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "kernels/cpu/blocked/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mnisttrain::HWY_NAMESPACE {

// Cuts `x` into panels of kCols columns and stores each one's rows back to back, the last panel
// padded with zeros. It reads in the order that `x` is stored.
template <int kCols>
void pack(Operand x, float* HWY_RESTRICT packed) {
  const auto place = [&](int k, int j) {
    return packed + std::ptrdiff_t{j / kCols} * kCols * x.rows + std::ptrdiff_t{k} * kCols +
           j % kCols;
  };
  const int whole = x.cols / kCols * kCols;
  if (whole < x.cols) std::fill_n(place(0, whole), x.rows * kCols, 0.0F);
  if (x.transposed) {
    for (int j = 0; j < x.cols; ++j) {
      const float* from = x.data + j * x.stride;
      float* to = place(0, j);
      for (std::ptrdiff_t k = 0; k < x.rows; ++k) to[k * kCols] = from[k];
    }
    return;
  }
  for (int k = 0; k < x.rows; ++k) {
    const float* from = x.data + k * x.stride;
    for (int j = 0; j < whole; j += kCols)
      std::memcpy(place(k, j), from + j, kCols * sizeof(float));
    std::copy(from + whole, from + x.cols, place(k, whole));
  }
}

// B, as panels one tile wide.
HWY_INLINE void pack_panels(Operand b, float* packed) { pack<kTileCols>(b, packed); }
HWY_INLINE Operand packed_panels(const float* packed, int cols, int depth) {
  return {packed, depth, cols, kTileCols};
}

// A, as strips one tile high. They are the panels of its transpose.
HWY_INLINE void pack_strips(Operand a, float* packed) { pack<kTileRows>(transpose(a), packed); }
HWY_INLINE Operand packed_strip(const float* packed, int i, int rows, int depth) {
  return {packed + std::ptrdiff_t{i} * depth, rows, depth, kTileRows, true};
}

}  // namespace mnisttrain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
