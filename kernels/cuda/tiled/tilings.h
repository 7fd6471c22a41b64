// The tilings that cuda_tiled is compiled for, and the rule that picks one for a product.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "kernels/gemm.h"
#include "support/arithmetic.h"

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

// From small to large. A smaller tile makes more blocks; a larger one uses each loaded value more.
inline constexpr std::array kTilings{
    Tiling{8, 16, 4, 4, 32, 256, 4, 1},  // few cells and a long k, as in an output layer
    Tiling{16, 16, 4, 4, 16, 128, 3, 2},
    Tiling{32, 16, 4, 4, 8, 64, 4, 2},
    Tiling{32, 32, 8, 4, 8, 64, 4, 2},
    Tiling{64, 32, 4, 4, 2, 32, 4, 2},
    Tiling{64, 64, 8, 4, 2, 32, 3, 2},
    Tiling{128, 16, 4, 4, 1, 32, 3, 4},   // many rows of a few classes
    Tiling{128, 128, 8, 8, 1, 16, 3, 2},  // a short k, or only 64 KiB of shared memory
    Tiling{128, 128, 8, 8, 1, 32, 3, 1},
};

// Roughly the cycles that the busiest multiprocessor needs; what matters is their order. The rates
// were fitted on an H200 to 25 shapes, on which this picks within 13% of the best of 28 tilings.
constexpr double estimated_cycles(const Tiling& t, const Shape& shape, int multiprocessors) {
  const double blocks = ceil_div(
      std::int64_t{ceil_div(shape.m, t.rows)} * ceil_div(shape.n, t.cols), multiprocessors);
  const double stages = ceil_div(shape.k, t.depth);
  const double multiply_adds = t.rows * t.cols * stages * t.depth;
  const double shared_reads = multiply_adds * (1.0 / t.thread_rows + 1.0 / t.thread_cols);
  const double loads = (t.rows + t.cols) * stages * t.depth;
  const double partial_sums = t.rows * t.cols * t.slices;
  return blocks *
             (multiply_adds / 100 + shared_reads / 256 + loads / 32 + partial_sums / 16 + 100) +
         stages * 200;
}

// cuda_tiled with one tiling for all products, so that tests reach each of them. Null if the
// GPU has too little shared memory for it.
std::unique_ptr<Gemm> make_with_tiling(const GemmSetup& setup, int tiling);

}  // namespace mnisttrain::tiled
