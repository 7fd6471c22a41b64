// How CPU work is shared out. Which part does what depends only on sizes and the thread count.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>

#include "kernels/gemm.h"
#include "support/arithmetic.h"

namespace mnisttrain {

struct Range {
  std::ptrdiff_t begin, end;
  int first() const { return static_cast<int>(begin); }
  int size() const { return static_cast<int>(end - begin); }
};

// Part `part` of [0, size) cut into `parts` nearly equal runs, at multiples of `unit`.
inline Range share(std::ptrdiff_t size, int unit, int part, int parts) {
  const std::ptrdiff_t units = ceil_div(size, unit);
  return {std::min(size, units * part / parts * unit),
          std::min(size, units * (part + 1) / parts * unit)};
}

// Runs body(part) for `parts` ≤ `threads` parts. The whole team starts even for a few parts:
// GCC's OpenMP ends the threads that a smaller team leaves out, and would have to start them again.
template <class Body>
void run_parts(int threads, int parts, const Body& body) {
  if (parts <= 1) return body(0);
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int part = 0; part < parts; ++part) body(part);
}

// As many parts as have at least `least` of the work each.
inline int worthwhile_parts(int threads, double work, double least) {
  return static_cast<int>(std::clamp<double>(work / least, 1, threads));
}

// Cuts C into a grid of blocks, at multiples of the tile's size, and runs body(block, part) on
// each. No sum is split, so threads need not meet until the end.
template <class Body>
void for_each_block(const Product& p, int threads, int tile_rows, int tile_cols, const Body& body) {
  constexpr double kLeastFlops = 2e5;  // a few microseconds, which is what waking a thread costs
  constexpr int kEdgeCost = 16;        // fetching a row of A or column of B, in cells of C
  const int parts = worthwhile_parts(threads, p.shape().flops(), kLeastFlops);
  int down = 1;
  int across = 1;
  double best = std::numeric_limits<double>::infinity();
  for (int rows = parts; rows >= 1; --rows) {
    const double height = round_up(ceil_div(p.m(), rows), tile_rows);
    const double width = round_up(ceil_div(p.n(), parts / rows), tile_cols);
    const double cost = height * width + kEdgeCost * (height + width);
    if (cost < best) {
      best = cost;
      down = rows;
      across = parts / rows;
    }
  }
  run_parts(threads, down * across, [&](int part) {
    const Range rows = share(p.m(), tile_rows, part / across, down);
    const Range cols = share(p.n(), tile_cols, part % across, across);
    if (rows.size() == 0 || cols.size() == 0) return;
    body(p.block(rows.first(), cols.first(), rows.size(), cols.size()), part);
  });
}

}  // namespace mnisttrain
