// registers: a tile of C stays in the processor's registers while all of k passes by.
//
// With AVX2 a vector register holds 8 floats, and one instruction multiplies and adds all 8.
// `broadcast` loads two vectors and stores one for each such multiply-add. Here the sums of 6 rows
// and 16 columns of C are 12 registers. A step along k loads 2 vectors of B and 6 floats of A,
// makes 12 multiply-adds, and stores nothing. The 12 sums are also independent, so none waits for
// the one before.
//
// What limits it: it has one thread, and it reads all of A again for every 16 columns of C. A
// large A then comes from a slow cache, or from memory.
#include <algorithm>
#include <vector>

#include "kernels/gemm.h"
#include "support/vectorise.h"

namespace mnisttrain {
namespace {

constexpr int kRows = 6, kCols = 16;  // the tile

// `tile` is at most kRows × kCols of C, and `b` is its columns of B, as [k, kCols].
FOR_EACH_VECTOR_WIDTH void multiply_tile(const Product tile, const float* b) {
  // A tile at the bottom edge repeats its last row, so that the loop over k needs no test.
  const float* a[kRows];
  for (int i = 0; i < kRows; ++i) a[i] = &tile.a(std::min(i, tile.m() - 1), 0);

  // The loop over rows is unrolled and that over columns is vectorised. Each sum then has a fixed
  // place, so the compiler can keep it in a register.
  float sums[kRows][kCols] = {};
  for (int k = 0; k < tile.k(); ++k, b += kCols) {
#pragma GCC unroll kRows
    for (int i = 0; i < kRows; ++i) {
      const float from_a = a[i][k * tile.a.col_step()];
#pragma omp simd
      for (int j = 0; j < kCols; ++j) sums[i][j] += from_a * b[j];
    }
  }

  for (int i = 0; i < tile.m(); ++i) {
    for (int j = 0; j < tile.n(); ++j) tile.store(i, j, sums[i][j]);
  }
}

class Registers final : public Gemm {
  void multiply(const Product& p) override {
    panel_.resize(std::max(panel_.size(), static_cast<std::size_t>(p.k()) * kCols));
    for (int left = 0; left < p.n(); left += kCols) {
      // A vector needs 8 neighbouring floats. A transposed B has none, and neither has B's right
      // edge, so each panel of columns is first copied, and filled up with zeros.
      const int cols = std::min(kCols, p.n() - left);
      const Matrix panel{panel_.data(), p.k(), kCols};
      for (int k = 0; k < p.k(); ++k) {
        for (int j = 0; j < kCols; ++j) panel(k, j) = j < cols ? p.b(k, left + j) : 0;
      }
      for (int top = 0; top < p.m(); top += kRows)
        multiply_tile(p.block(top, left, std::min(kRows, p.m() - top), cols), panel.data);
    }
  }

  std::vector<float> panel_;
};

}  // namespace

std::unique_ptr<Gemm> make_registers(const GemmSetup&) { return std::make_unique<Registers>(); }

}  // namespace mnisttrain
