#include <algorithm>

#include "kernels/cuda/hopper/kernel.cuh"
#include "kernels/cuda/hopper/launch.h"
#include "kernels/cuda/hopper/pack.cuh"
#include "kernels/cuda/runtime/scratch.h"

namespace mnisttrain::hopper {
namespace {

template <Precision kPrecision>
class SlabGemm final : public Gemm {
 public:
  SlabGemm(int blocks, cudaStream_t stream)
      : blocks_(blocks), launch_(stream, pack_kernel<kPrecision>) {
    allow_shared_bytes(multiply_kernel<kPrecision>, sizeof(Shared));
  }

  Precision precision() const override { return kPrecision; }

  double scratch_bytes(const Shape& shape) const override {
    return Scratch::most_bytes(Slabs(shape, kPrecision).count() * sizeof(Slab));
  }

 private:
  void multiply(const Product& p) override {
    Slabs slabs(p.shape(), kPrecision);
    slabs.data = static_cast<Slab*>(scratch_.reserve(slabs.count() * sizeof(Slab)));
    const int pack_blocks = static_cast<int>(slabs.count() * kPackBlocks);
    if (pack_blocks > 0) launch_(pack_kernel<kPrecision>, {pack_blocks, kPackThreads}, p, slabs);
    const Grid grid{std::min(slabs.tiles(), blocks_), kThreads, sizeof(Shared)};
    launch_(multiply_kernel<kPrecision>, grid, p, slabs);
  }

  int blocks_;
  Launcher launch_;
  Scratch scratch_;
};

}  // namespace

std::unique_ptr<Gemm> make_gemm(Precision precision, int blocks, cudaStream_t stream) {
  using enum Precision;
  if (precision == kFp32) return std::make_unique<SlabGemm<kFp32>>(blocks, stream);
  if (precision == kTf32) return std::make_unique<SlabGemm<kTf32>>(blocks, stream);
  return std::make_unique<SlabGemm<kBf16>>(blocks, stream);
}

}  // namespace mnisttrain::hopper
