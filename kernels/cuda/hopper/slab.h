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

// Half a slab. A piece is eight numbers of one line. Each of eight lines has its pieces in another
// order (a "swizzle"), so that the tensor cores can read along or across the lines without a
// conflict of banks.
struct Sheet {
  HOST_DEVICE uint4& piece(int line, int index) { return pieces[line][index ^ (line & 7)]; }

  uint4 pieces[kLines][kPieces / 2];
};

struct Slab {
  Sheet sheets[2];       // At float32 accuracy the first has the heads, and the second their tails.
  float scales[kLines];  // A line's numbers times its scale are the values that they stand for.
};

// How much of k a slab covers.
constexpr int depth_of(Precision precision) {
  return 8 * kPieces / (precision == Precision::kFp32 ? 2 : 1);
}

// A matrix as [down, deep] slabs, whose lines are its rows.
struct SlabMatrix {
  HOST_DEVICE Slab& at(int row, int stretch) const {
    return data[std::int64_t{row} * deep + stretch];
  }
  HOST_DEVICE std::int64_t count() const { return std::int64_t{down} * deep; }

  int down, deep;
  Slab* data = nullptr;
};

}  // namespace mnisttrain::hopper
