// The tilings that cuda_tiled is compiled for, and the rule that picks one for a product.
#pragma once

#include <array>
#include <memory>

#include "kernels/gemm.h"

namespace mnisttrain::tiled {

struct Tiling {
  int rows, cols;                // a block's tile of C
  int thread_rows, thread_cols;  // a thread's tile of C
  int slices;                    // groups of threads that each cover the tile for part of k
  int depth;                     // how much of k a stage holds
  int stages;                    // tiles of A and B in shared memory at once
  int resident;                  // blocks that must fit a multiprocessor, which caps the registers

  constexpr int threads_down() const { return rows / thread_rows; }
  constexpr int threads_across() const { return cols / thread_cols; }
  constexpr int slice_threads() const { return threads_down() * threads_across(); }
  constexpr int threads() const { return slices * slice_threads(); }
};

inline constexpr std::array kTilings{
    Tiling{16, 16, 4, 4, 16, 128, 3, 2},
    Tiling{32, 32, 4, 4, 8, 64, 3, 2},
    Tiling{128, 128, 8, 8, 1, 16, 3, 1},
};

// cuda_tiled with one tiling for all products, so that tests reach each of them.
std::unique_ptr<Gemm> make_with_tiling(const GemmSetup& setup, int tiling);

}  // namespace mnisttrain::tiled
