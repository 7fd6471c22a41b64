#include <algorithm>
#include <utility>

#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/tiled/menu.h"

namespace mnisttrain::tiled {
namespace {

class TiledGemm final : public Gemm {
 public:
  TiledGemm(Menu menu, cudaStream_t stream)
      : menu_(std::move(menu)), launch_(stream, menu_.choices[0].kernels[0].function) {}

  Facts facts() const override { return menu_.facts; }
  bool recommended() const override { return menu_.recommended; }
  Precision precision() const override { return menu_.precision; }

 private:
  void multiply(const Product& p) override {
    const auto cycles = [&](const Choice& c) {
      return estimated_cycles(c.tiling, p.shape(), multiprocessors_, menu_.costs);
    };
    const Choice& choice =
        *std::min_element(menu_.choices.begin(), menu_.choices.end(),
                          [&](const Choice& a, const Choice& b) { return cycles(a) < cycles(b); });
    const Kernel& kernel = choice.kernels[2 * p.a.transposed + p.b.transposed];
    const int blocks = static_cast<int>(choice.tiling.blocks(p.shape()));
    const int shared_bytes = std::max(kernel.shared_bytes, fair_share(blocks));
    allow_shared_bytes(kernel.function, shared_bytes);
    launch_(kernel.function, {blocks, choice.tiling.threads(), shared_bytes}, p);
  }

  // Blocks that start early would crowd onto the multiprocessors that are free at that moment. With
  // this much shared memory each, none can take more than its share.
  int fair_share(int blocks) const {
    return launch_.overlaps() ? shared_bytes_ / (ceil_div(blocks, multiprocessors_) + 1) : 0;
  }

  Menu menu_;
  Launcher launch_;
  int multiprocessors_ = device_attribute(cudaDevAttrMultiProcessorCount);
  int shared_bytes_ = device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
};

}  // namespace

std::unique_ptr<Gemm> make_gemm(Menu menu, cudaStream_t stream) {
  const int available = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  std::erase_if(menu.choices, [&](const Choice& choice) {
    return std::any_of(choice.kernels.begin(), choice.kernels.end(),
                       [&](const Kernel& kernel) { return kernel.shared_bytes > available; });
  });
  return menu.choices.empty() ? nullptr : std::make_unique<TiledGemm>(std::move(menu), stream);
}

}  // namespace mnisttrain::tiled
