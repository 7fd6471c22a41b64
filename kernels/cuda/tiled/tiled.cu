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

// Reserves the shared memory of its kernels, if the GPU has that much.
bool prepare(const Choice& choice) {
  const int available = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  for (const Variant& v : choice.variants) {
    if (v.shared_bytes > available) return false;
    check(
        cudaFuncSetAttribute(v.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, v.shared_bytes),
        "reserve shared memory");
  }
  return true;
}

class CudaTiled final : public Gemm {
 public:
  CudaTiled(cudaStream_t stream, std::vector<Choice> choices)
      : launch_(stream), choices_(std::move(choices)) {}

 private:
  void multiply(const Product& p) override {
    const auto cycles = [&](const Choice& c) {
      return estimated_cycles(c.tiling, p.shape(), multiprocessors_);
    };
    const Choice& choice =
        *std::min_element(choices_.begin(), choices_.end(),
                          [&](const Choice& a, const Choice& b) { return cycles(a) < cycles(b); });
    const Tiling& t = choice.tiling;
    const Variant& v = choice.variants[2 * p.a.transposed + p.b.transposed];
    // Blocks that start early crowd onto the multiprocessors that are free at that moment, which
    // costs a long product more than the launch.
    constexpr double kShortCycles = 10000;
    launch_(v.kernel,
            {ceil_div(p.m(), t.rows) * ceil_div(p.n(), t.cols), t.threads(), v.shared_bytes,
             cycles(choice) < kShortCycles},
            p);
  }

  Launcher launch_;
  std::vector<Choice> choices_;
  int multiprocessors_ = device_attribute(cudaDevAttrMultiProcessorCount);
};

}  // namespace

std::unique_ptr<Gemm> make_with_tiling(const GemmSetup& setup, int tiling) {
  const Choice choice = all_choices().at(tiling);
  return prepare(choice) ? std::make_unique<CudaTiled>(setup.stream, std::vector{choice}) : nullptr;
}

}  // namespace tiled

std::unique_ptr<Gemm> make_cuda_tiled(const GemmSetup& setup) {
  std::vector<tiled::Choice> choices = tiled::all_choices();
  std::erase_if(choices, [](const tiled::Choice& choice) { return !tiled::prepare(choice); });
  return std::make_unique<tiled::CudaTiled>(setup.stream, choices);
}

}  // namespace mnisttrain
