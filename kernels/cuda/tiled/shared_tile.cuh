// An operand's way from global memory through shared memory into registers. A tile is some rows of
// A or some columns of B, both called "lines", by a stretch of k.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels/cuda/runtime/async_copy.cuh"
#include "kernels/cuda/runtime/vectors.cuh"
#include "support/arithmetic.h"

namespace mnisttrain::tiled {

// A tile's layout in shared memory: line by line (kAlongK), or k by k. The padding shifts
// successive rows to other banks.
template <int kLineCount, int kTileDepth, bool kIsAlongK, int kPadding>
struct SharedTile {
  static constexpr int kLines = kLineCount, kDepth = kTileDepth;
  static constexpr bool kAlongK = kIsAlongK;
  static constexpr int kPitch = (kAlongK ? kDepth : kLines) + kPadding;
  static constexpr int kFloats = (kAlongK ? kLines : kDepth) * kPitch;

  static constexpr __device__ int at(int line, int k) {
    return kAlongK ? line * kPitch + k : k * kPitch + line;
  }

  // kOwners threads share out lines, kOwned each. Neighbours get neighbouring lines, or
  // neighbouring runs of them, so that their reads are wide and free of bank conflicts.
  template <int kOwners, int kOwned>
  struct Share {
    static constexpr int kRun = kAlongK ? 1 : std::gcd(kOwned, 4);

    static __device__ int line(int owner, int i) {
      return (i / kRun * kOwners + owner) * kRun + i % kRun;
    }

    // An owner's lines at kSteps successive values of k.
    template <int kSteps>
    static __device__ __forceinline__ void read(const float* tile, int owner, int k,
                                                float (&fragment)[kSteps][kOwned]) {
      constexpr int kWidth = kAlongK ? kSteps : kRun;
#pragma unroll
      for (int step = 0; step < kSteps; step += kAlongK ? kSteps : 1) {
#pragma unroll
        for (int i = 0; i < kOwned; i += kRun) {
          const auto values = floats_at<kWidth>(tile + at(line(owner, i), k + step));
#pragma unroll
          for (int n = 0; n < kWidth; ++n)
            (kAlongK ? fragment[step + n][i] : fragment[step][i + n]) = values.at[n];
        }
      }
    }
  };
};

// A block's kThreads threads copy successive tiles of one operand. Elements past its edges become
// zeros. A copy moves a piece of kFloatsPerCopy floats, unless the operand is misaligned or the
// tile's layout is not the stored one: single floats can go anywhere, and so transpose the tile on
// its way in.
template <class Tile, bool kStoredAlongK, int kThreads, int kFloatsPerCopy>
class TileLoader {
 public:
  // `x` is [lines, k], from the tiles' first line on.
  __device__ explicit TileLoader(const Operand& x)
      : stride_(x.stride), lines_(x.rows), aligned_(kPiece == 1 || rows_aligned(x)) {
    const int row = aligned_ ? Walk<kPiece>::first_row() : Walk<1>::first_row();
    const int col = aligned_ ? Walk<kPiece>::first_col() : Walk<1>::first_col();
    next_tile_ = x.data + row * stride_ + col;
    offset_ = at(row, col);
    // The compiler would otherwise work these out again for every tile, to save registers.
    asm volatile("" : "+l"(next_tile_), "+r"(offset_));
  }

  // Loads the next tile, with `depth` of k left. If the copies are `interleaved`, a tile that is
  // whole and aligned is left to load_at_step.
  __device__ __forceinline__ void load_next(float* tile, int depth, bool interleaved) {
    const int height = kStoredAlongK ? lines_ : depth, width = kStoredAlongK ? depth : lines_;
    const bool whole = height >= kHeight && width >= kWidth;
    whole_and_aligned_ = aligned_ && whole;
    if (depth <= 0) return;
    from_ = next_tile_;
    next_tile_ += Tile::kDepth * (kStoredAlongK ? 1 : stride_);
    if (whole_and_aligned_) {
      if (!interleaved) copy_whole<kPiece>(tile);
    } else if (aligned_) {
      copy_edge<kPiece>(tile, height, width);
    } else if (whole) {
      copy_whole<1>(tile);
    } else {
      copy_edge<1>(tile, height, width);
    }
  }

  // This is called for every step, in order.
  __device__ __forceinline__ void load_at_step(float* tile, int step, int steps) {
    copy_whole<kPiece>(tile, whole_and_aligned_, step, steps);
  }

 private:
  static constexpr bool kTransposes = Tile::kAlongK != kStoredAlongK;
  static constexpr int kPiece = kTransposes ? 1 : kFloatsPerCopy;
  static constexpr int kHeight = kStoredAlongK ? Tile::kLines : Tile::kDepth;  // as stored
  static constexpr int kWidth = kStoredAlongK ? Tile::kDepth : Tile::kLines;

  // The threads walk down the stored tile, a band of rows at a time. Neighbouring threads take
  // neighbouring pieces of a row, so their reads coalesce. When transposing, eight do. With more,
  // their writes to shared memory would conflict.
  template <int kFloats>
  struct Walk {
    static constexpr int kAcross = std::gcd(kWidth / kFloats, kTransposes ? 8 : kThreads);
    static constexpr int kDown = kThreads / kAcross;

    static __device__ int first_row() { return threadIdx.x / kAcross; }
    static __device__ int first_col() { return threadIdx.x % kAcross * kFloats; }
    static __device__ bool below_tile(int row) {
      return kHeight % kDown != 0 && first_row() + row >= kHeight;
    }
  };

  static constexpr __device__ int at(int row, int col) {
    return kStoredAlongK ? Tile::at(row, col) : Tile::at(col, row);
  }

  // Each band of rows belongs to one step, and only this step's bands are copied.
  template <int kFloats>
  __device__ __forceinline__ void copy_whole(float* tile, bool wanted = true, int step = 0,
                                             int steps = 1) {
    using W = Walk<kFloats>;
    constexpr int kBands = ceil_div(kHeight, W::kDown);
#pragma unroll
    for (int row = 0; row < kHeight; row += W::kDown) {
      if (row / W::kDown * steps / kBands != step) continue;
#pragma unroll
      for (int col = 0; col < kWidth; col += W::kAcross * kFloats)
        copy_async<kFloats>(tile + offset_ + at(row, col), from_ + col, kFloats,
                            wanted && !W::below_tile(row));
      from_ += W::kDown * stride_;
      asm volatile("" : "+l"(from_));  // One running address takes the fewest instructions.
    }
  }

  template <int kFloats>
  __device__ __forceinline__ void copy_edge(float* tile, int height, int width) {
    using W = Walk<kFloats>;
#pragma unroll 4  // Edges are rare, so their code is kept short.
    for (int row = 0; row < kHeight; row += W::kDown) {
      if (W::below_tile(row)) break;
      const int left = W::first_row() + row < height ? width - W::first_col() : 0;
#pragma unroll
      for (int col = 0; col < kWidth; col += W::kAcross * kFloats)
        copy_async<kFloats>(tile + offset_ + at(row, col), from_ + col, left - col);
      from_ += W::kDown * stride_;
    }
  }

  // Each thread has its own three positions.
  const float* next_tile_;       // its first piece of the next tile
  const float* from_ = nullptr;  // its next piece of the present tile
  int offset_;                   // where its first piece goes in shared memory
  std::ptrdiff_t stride_;
  int lines_;
  bool aligned_;
  bool whole_and_aligned_ = false;
};

}  // namespace mnisttrain::tiled
