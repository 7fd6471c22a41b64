// blocked: a block size for every level of the machine, from the threads down to the registers.
//
//   a thread     a rectangle of C, or a slice of k if C is small   partition (threads.h)
//   L2 cache     kDepth × kWidth of B, packed into panels        multiply_block (here)
//   L1 cache     a strip of A, kTileRows × kDepth                multiply_strip (tile-inl.h)
//   registers    a tile of C, kTileRows × kTileCols              multiply_tile (tile-inl.h)
//
// What limits it: the fused multiply-add units on large products. On small ones it is packing B,
// and the idle lanes when N is no multiple of the vector width.

#include <algorithm>

#include "kernels/cpu/memory.h"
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
  // A is read where it lies, with one exception. A transposed strip takes a few floats from each of
  // many cache lines, and at a stride of a multiple of 64 those compete for a few sets of the
  // cache.
  const bool pack = p.a.transposed && p.n() > kTileCols && p.a.stride % 64 == 0;
  if (pack) pack_strips(p.a, packed_a);
  for (int i = 0; i < p.m(); i += kTileRows) {
    const int rows = std::min(kTileRows, p.m() - i);
    const Operand strip =
        pack ? packed_strip(packed_a, i, rows, p.k()) : p.a.block(i, 0, rows, p.k());
    multiply_strip({strip, packed_panels(packed_b, p.n(), p.k()), p.c.block(i, 0, rows, p.n()),
                    p.alpha, p.beta});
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

// Adds up the slices' partial sums for some rows of a block, in a fixed order.
void add_slices(const Product& block, Range rows, Matrix partial, int slices,
                std::ptrdiff_t slice_step) {
  const Floats d;
  for (int i = rows.first(); i < rows.end; ++i) {
    for (int j = 0; j < block.n(); j += kLanes) {
      Vector sums = hn::Zero(d);
      for (int slice = 0; slice < slices; ++slice)
        sums = hn::Add(sums, hn::Load(d, &partial(i, j) + slice * slice_step));
      store_vector<true>(block, i, j, sums);
    }
  }
}

class Blocked final : public Gemm {
 public:
  explicit Blocked(int threads)
      : threads_(threads), scratch_(allocate_aligned<float>(threads * kScratchFloats)) {}

  Facts facts() const override {
    return {{"simd", kLanes == 16 ? "AVX-512" : hwy::TargetName(HWY_TARGET)}};
  }

 private:
  static constexpr int kPackedFloats = kDepth * (kWidth + kHeight);
  static constexpr int kPartialFloats = 48 << 10;
  static constexpr std::ptrdiff_t kScratchFloats = kPackedFloats + kPartialFloats;  // a thread

  void multiply(const Product& p) override {
    const Partition cut = partition(p, threads_, kTileRows, kTileCols, kPartialFloats);
    const auto scratch = [&](int part) { return scratch_.get() + part * kScratchFloats; };
    if (cut.slices == 1) {
      return run_parts(threads_, cut.blocks(),
                       [&](int part) { multiply_block(cut.block(p, part), scratch(part)); });
    }
    const auto partial = [&](const Product& block, int part) {
      return Matrix{scratch(part) + kPackedFloats, block.m(), round_up(block.n(), kLanes)};
    };
    run_parts(threads_, cut.blocks() * cut.slices, [&](int part) {
      const Product block = cut.block(p, part);
      const Range k = cut.depth(p, part);
      multiply_block({block.a.block(0, k.first(), block.m(), k.size()),
                      block.b.block(k.first(), 0, k.size(), block.n()),
                      partial(block, part).block(0, 0, block.m(), block.n())},
                     scratch(part));
    });
    run_parts(threads_, cut.blocks() * cut.slices, [&](int part) {
      const Product block = cut.block(p, part);
      add_slices(block, share(block.m(), 1, part / cut.blocks(), cut.slices),
                 partial(block, part % cut.blocks()), cut.slices, cut.blocks() * kScratchFloats);
    });
  }

  int threads_;
  std::shared_ptr<float[]> scratch_;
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
