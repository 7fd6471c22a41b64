// cuda_tiled: each thread keeps a tile of C in registers, while asynchronous copies fill shared
// memory for the tiles ahead. Small products get small tiles, so that they reach every
// multiprocessor, and their threads share out k instead (kernel.cuh; tilings.h has the choice).
//
// What limits it: a small product takes one launch and one trip to the L2 cache, whatever its size.
// A large one is bound by the multiply-add units, which share their issue slots with the loads.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cuda/tiled/kernel.cuh"

namespace mnisttrain {
namespace tiled {
namespace {

struct Variant {
  void (*kernel)(Product);
  int shared_bytes;
};

struct Choice {
  Tiling tiling;
  std::array<Variant, 4> variants;  // NN, NT, TN, TT
};

template <int kTiling, bool kTransposeA, bool kTransposeB>
Variant variant() {
  return {kernel<kTiling, kTransposeA, kTransposeB>,
          Block<kTilings[kTiling], kTransposeA, kTransposeB>::kSharedBytes};
}

template <int... kIndices>
std::vector<Choice> all_choices(std::integer_sequence<int, kIndices...>) {
  return {{kTilings[kIndices],
           {variant<kIndices, false, false>(), variant<kIndices, false, true>(),
            variant<kIndices, true, false>(), variant<kIndices, true, true>()}}...};
}

std::vector<Choice> all_choices() {
  return all_choices(std::make_integer_sequence<int, kTilings.size()>());
}

class CudaTiled final : public Gemm {
 public:
  CudaTiled(cudaStream_t stream, std::vector<Choice> choices)
      : launch_(stream), choices_(std::move(choices)) {
    for (const Choice& choice : choices_) {
      for (const Variant& v : choice.variants) {
        check(cudaFuncSetAttribute(v.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   v.shared_bytes),
              "reserve shared memory");
      }
    }
  }

 private:
  void multiply(const Product& p) override {
    const Choice& choice = choices_[choices_.size() == 1     ? 0
                                    : p.m() * p.n() > 500000 ? 2
                                    : p.m() * p.n() > 100000 ? 1
                                                             : 0];
    const Tiling& t = choice.tiling;
    const Variant& v = choice.variants[2 * p.a.transposed + p.b.transposed];
    launch_(v.kernel,
            {ceil_div(p.m(), t.rows) * ceil_div(p.n(), t.cols), t.threads(), v.shared_bytes,
             t.rows < 64},
            p);
  }

  Launcher launch_;
  std::vector<Choice> choices_;
};

}  // namespace

std::unique_ptr<Gemm> make_with_tiling(const GemmSetup& setup, int tiling) {
  return std::make_unique<CudaTiled>(setup.stream, std::vector{all_choices().at(tiling)});
}

}  // namespace tiled

std::unique_ptr<Gemm> make_cuda_tiled(const GemmSetup& setup) {
  return std::make_unique<tiled::CudaTiled>(setup.stream, tiled::all_choices());
}

}  // namespace mnisttrain
