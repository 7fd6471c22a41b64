// blocked: a block size for every level of the machine, from the threads down to the registers.
//
//   a thread     a rectangle of C                                for_each_block (threads.h)
//   L2 cache     kDepth × kWidth of B, packed into panels        multiply_block (here)
//   L1 cache     a strip of A, kTileRows × kDepth
//   registers    a tile of C, kTileRows × kTileCols              multiply_tile (tile-inl.h)
//
// Each cell's sum runs in the same order whatever the thread count.
//
// What limits it: the fused multiply-add units on large products. On small ones it is packing B,
// and the idle lanes when N is no multiple of the vector width.
#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <new>
#include <vector>

#include "kernels/cpu/threads.h"
#include "kernels/gemm.h"

// Highway includes this file again for each instruction set, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/blocked/blocked.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/blocked/pack-inl.h"
#include "kernels/cpu/blocked/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mnisttrain::HWY_NAMESPACE {

constexpr int kDepth = 256;  // a strip of A and a panel of B together fit a 32 KiB L1 cache
constexpr int kWidth = 256;  // packed B takes 256 KiB, half of a small L2 cache
constexpr int kHeight = 48;  // rows of A packed at a time: whole strips and whole cache lines
static_assert(kWidth % kTileCols == 0 && kHeight % kTileRows == 0);

// Up to kHeight rows of C, from packed B. Each strip of A meets every panel while it is in L1.
void multiply_rows(const Product& p, const float* packed_b, float* packed_a) {
  // Rows of A stream well from where they are. A transposed strip takes a few floats from each of
  // many cache lines, which is worth mending if it is read for several panels.
  const bool pack = p.a.transposed && p.n() > kTileCols;
  if (pack) pack_strips(p.a, packed_a);
  for (int i = 0; i < p.m(); i += kTileRows) {
    const int rows = std::min(kTileRows, p.m() - i);
    const Operand strip =
        pack ? packed_strip(packed_a, i, rows, p.k()) : p.a.block(i, 0, rows, p.k());
    for (int j = 0; j < p.n(); j += kTileCols) {
      const int cols = std::min(kTileCols, p.n() - j);
      multiply_tile({strip, packed_panel(packed_b, j, cols, p.k()), p.c.block(i, j, rows, cols),
                     p.alpha, p.beta});
    }
  }
}

// One thread's part of the product.
void multiply_block(const Product& p, float* scratch) {
  float* packed_b = scratch;
  float* packed_a = scratch + std::ptrdiff_t{kDepth} * kWidth;
  const int passes = std::max(1, ceil_div(p.k(), kDepth));  // with k == 0, one applies beta
  for (int j = 0; j < p.n(); j += kWidth) {
    const int cols = std::min(kWidth, p.n() - j);
    for (int pass = 0; pass < passes; ++pass) {
      const Range depth = share(p.k(), 1, pass, passes);
      const Operand b = p.b.block(depth.first(), j, depth.size(), cols);
      pack_panels(b, packed_b);
      for (int i = 0; i < p.m(); i += kHeight) {
        const int rows = std::min(kHeight, p.m() - i);
        multiply_rows({p.a.block(i, depth.first(), rows, depth.size()), b,
                       p.c.block(i, j, rows, cols), p.alpha, pass == 0 ? p.beta : 1},
                      packed_b, packed_a);
      }
    }
  }
}

class Blocked final : public Gemm {
 public:
  explicit Blocked(int threads)
      : threads_(threads), scratch_(hwy::AllocateAligned<float>(threads * kScratchFloats)) {
    if (!scratch_) throw std::bad_alloc();
  }

  Facts facts() const override { return {{"simd", hwy::TargetName(HWY_TARGET)}}; }

 private:
  static constexpr std::size_t kScratchFloats = std::size_t{kDepth} * (kWidth + kHeight);

  void multiply(const Product& p) override {
    for_each_block(p, threads_, kTileRows, kTileCols, [&](const Product& block, int part) {
      multiply_block(block, scratch_.get() + part * kScratchFloats);
    });
  }

  int threads_;
  hwy::AlignedFreeUniquePtr<float[]> scratch_;
};

std::unique_ptr<Gemm> make_for_target(int threads) { return std::make_unique<Blocked>(threads); }

}  // namespace mnisttrain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mnisttrain {

HWY_EXPORT(make_for_target);

std::unique_ptr<Gemm> make_blocked(const GemmSetup& setup) {
  return HWY_DYNAMIC_DISPATCH(make_for_target)(setup.threads);
}

}  // namespace mnisttrain
#endif
