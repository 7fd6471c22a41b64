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

// How a product is cut for its threads: C into a grid of blocks, at multiples of a tile's size, and
// k into slices, whose results have to be added up afterwards.
struct Partition {
  int tile_rows, tile_cols;
  int down = 1, across = 1, slices = 1;

  int blocks() const { return down * across; }
  Range rows(const Product& p, int part) const {
    return share(p.m(), tile_rows, part / across % down, down);
  }
  Range cols(const Product& p, int part) const {
    return share(p.n(), tile_cols, part % across, across);
  }
  Range depth(const Product& p, int part) const {
    return share(p.k(), 16, part / blocks(), slices);
  }

  // The block of C that belongs to `part`, with all of k.
  Product block(const Product& p, int part) const {
    return p.block(rows(p, part).first(), cols(p, part).first(), rows(p, part).size(),
                   cols(p, part).size());
  }
};

// The cut with the least arithmetic and traffic for a thread. It slices k only into blocks of at
// most `max_sliced_cells`.
inline Partition partition(const Product& p, int threads, int tile_rows, int tile_cols,
                           int max_sliced_cells = 0) {
  constexpr double kLeastFlops = 2e5;  // a few microseconds, which is what waking a thread costs
  constexpr double kFetchCost = 16;    // of a float from another cache, in multiply-adds
  const int parts = worthwhile_parts(threads, p.shape().flops(), kLeastFlops);
  Partition best{tile_rows, tile_cols};
  double least = std::numeric_limits<double>::infinity();
  for (int slices = 1; slices <= parts; slices *= 2) {
    for (int down = parts / slices; down >= 1; --down) {
      const int across = parts / slices / down;
      const double rows = ceil_div(ceil_div(p.m(), tile_rows), down) * tile_rows;
      const double cols = ceil_div(ceil_div(p.n(), tile_cols), across) * tile_cols;
      const double depth = ceil_div(p.k(), slices);
      if (slices > 1 && rows * cols > max_sliced_cells) continue;
      const double cost = rows * cols * depth +
                          kFetchCost * ((rows + cols) * depth + (slices > 1 ? rows * cols : 0));
      if (cost < least) {
        least = cost;
        best = {tile_rows, tile_cols, down, across, slices};
      }
    }
  }
  return best;
}

// Threads a GEMM that has none: each gets a block of C, in whole vectors of any instruction set.
template <class Multiply>
void multiply_in_blocks(const Product& p, int threads, const Multiply& multiply) {
  const Partition cut = partition(p, threads, 4, 16);
  run_parts(threads, cut.blocks(), [&](int part) {
    const Product block = cut.block(p, part);
    if (block.m() > 0 && block.n() > 0) multiply(block);
  });
}

}  // namespace mnisttrain
