// A batch of images as lists of the pixels that are not zero, and the product of such lists with a
// dense matrix. The batch is cut into square tiles, so that the rows of the dense matrix which one
// tile needs stay in the L1 cache.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cpu/runtime/memory.h"
#include "kernels/gemm.h"

namespace mnisttrain::resident {

inline constexpr int kTile = 128;                   // images, and pixels of each
inline constexpr int kMostWidth = 4 * kLineFloats;  // of the dense matrix

// A sparse matrix: a list for each row, one after another. An entry has its value in the upper half
// (the first 16 bits of a float hold 0 to 255 exactly), and 32 times its column in the lower half.
// One instruction can scale that by 2, 4, 6 or 8 to the byte offset of a row of the dense matrix.
struct alignas(64) Lists {
  std::uint32_t entries[kTile * kTile + kLineFloats];
  int ends[kTile];
};

// A tile of X, for the forward product, and of Xᵀ, for the weight gradient.
struct ListedTile {
  Lists by_image, by_pixel;
};

// Lists the tile that starts at pixel `first` of the `chosen` images, which have `inputs` pixels
// each. Meanwhile the same pixels of the images `to_fetch` are fetched from memory.
void list_tile(const std::uint8_t* images, int inputs, int first, std::span<const int> chosen,
               std::span<const int> to_fetch, ListedTile& tile);

// C = A · B / 255, or with `add`, C += that. B's rows are as long as C's: whole cache lines, and at
// most kMostWidth.
void multiply_lists(const Lists& a, const float* b, Matrix c, bool add);

}  // namespace mnisttrain::resident
