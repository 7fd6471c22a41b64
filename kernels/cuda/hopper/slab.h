// The form in which cuda_hopper's tensor cores get the operands.
//
// Rows of A and columns of B are both called "lines". A slab is 128 lines by a stretch of k, in
// 16-bit numbers. It has the same layout in global and in shared memory, so one copy moves it.
#pragma once

#include <vector_types.h>

#include <cstdint>

#include "kernels/gemm.h"
#include "support/arithmetic.h"

namespace mnisttrain::hopper {

inline constexpr int kLines = 128, kPieces = 16;

struct Slab {
  // A piece is eight numbers of one line. At float32 accuracy the first half of the pieces are
  // heads and the second half their tails.
  uint4 pieces[kPieces][kLines];
  float scales[kLines];  // A line's numbers times its scale are the values that they stand for.
};

// How much of k a slab covers.
constexpr int depth_of(Precision precision) {
  return 8 * kPieces / (precision == Precision::kFp32 ? 2 : 1);
}

// The slabs of a product. A's come first, as [down, deep], and then B's, as [across, deep].
struct Slabs {
  Slabs(const Shape& shape, Precision precision)
      : down(ceil_div(shape.m, kLines)),
        across(ceil_div(shape.n, kLines)),
        deep(ceil_div(shape.k, depth_of(precision))) {}

  HOST_DEVICE int tiles() const { return down * across; }  // of C
  std::int64_t count() const { return std::int64_t{down + across} * deep; }

  int down, across, deep;
  Slab* data = nullptr;
};

}  // namespace mnisttrain::hopper
