// How a kernel shares a product out to blocks and threads, and what that is expected to cost.
#pragma once

#include <cstdint>

#include "kernels/gemm.h"
#include "support/arithmetic.h"

namespace mnisttrain::tiled {

struct Tiling {
  int rows, cols;                // a block's tile of C
  int thread_rows, thread_cols;  // a thread's tile of C
  int slices;                    // groups of threads that each cover the tile for part of k
  int depth;                     // how much of k a stage holds
  int step;                      // how much of k a thread multiplies at a time
  int stages;                    // tiles of A and B in shared memory at once
  int resident;                  // blocks that must fit a multiprocessor, which caps the registers
  int percent = 100;        // corrects the estimate below to what this tiling was measured to take
  int floats_per_copy = 4;  // at most

  constexpr int threads_down() const { return rows / thread_rows; }
  constexpr int threads_across() const { return cols / thread_cols; }
  constexpr int slice_threads() const { return threads_down() * threads_across(); }
  constexpr int threads() const { return slices * slice_threads(); }
  constexpr std::int64_t blocks(const Shape& shape) const {
    return std::int64_t{ceil_div(shape.m, rows)} * ceil_div(shape.n, cols);
  }
};

// In cycles of a multiprocessor. They and each tiling's `percent` were fitted to the times of the
// likely choices on Hopper, for cuda_tiled over 2,000 random shapes. The choice that they then pick
// takes 3% longer than the best one, on average.
struct Costs {
  double multiply_add, shared_read, load, partial_sum;  // for each float
  double stage;            // the wait for one, which the blocks that are resident together share
  double single_load = 0;  // what a float costs on top if it is not loaded as one of four
  double misaligned_load = 0;            // the same, in a kernel that was made to load four
  double add_launch = 0, add_float = 0;  // for the kernel that adds up the parts of k
  double wave = 0;   // to start a wave, which is the blocks that are resident together
  double alone = 0;  // what a multiply-add costs on top in a small block that runs by itself
};

// Roughly what the busiest multiprocessor needs; what matters is the order of the tilings.
constexpr double estimated_cycles(const Tiling& t, const Shape& shape, int multiprocessors,
                                  const Costs& costs, int parts = 1) {
  const std::int64_t blocks = ceil_div(t.blocks(shape) * parts, multiprocessors);
  const double stages = ceil_div(ceil_div(shape.k, t.depth), parts), elements = t.rows * t.cols;
  const double reads_a_element = 1.0 / t.thread_rows + 1.0 / t.thread_cols;
  // Floats are copied singly if the tiling always does so, to transpose a tile, or if the rows of a
  // dense operand are misaligned.
  const auto load_cost = [&](int lines, bool stored_along_k) {
    if (t.floats_per_copy == 1 || (stored_along_k && t.step == 1))
      return costs.load + costs.single_load;
    const bool aligned = (stored_along_k ? shape.k : lines) % 4 == 0;
    return costs.load + (aligned ? 0 : costs.misaligned_load);
  };
  const double each_k = elements * (costs.multiply_add + reads_a_element * costs.shared_read) +
                        t.rows * load_cost(shape.m, !shape.transpose_a) +
                        t.cols * load_cost(shape.n, shape.transpose_b);
  const double each_block = stages * t.depth * each_k + elements * t.slices * costs.partial_sum;
  const double waits =
      static_cast<double>(ceil_div(blocks, t.resident)) * (stages * costs.stage + costs.wave);
  // If the last wave is one block of at most four warps, no other warp fills their pauses.
  const bool alone = blocks % t.resident == 1 && t.threads() <= 128;
  const double pauses = alone ? stages * t.depth * elements * costs.alone : 0;
  return (static_cast<double>(blocks) * each_block + waits + pauses) * t.percent / 100;
}

constexpr double adding_cycles(const Shape& shape, int parts, int multiprocessors,
                               const Costs& costs) {
  const double floats = (parts + 1.0) * shape.m * shape.n / multiprocessors;
  return parts > 1 ? costs.add_launch + floats * costs.add_float : 0;
}

}  // namespace mnisttrain::tiled
