#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/cuda/runtime/launch.cuh"
#include "kernels/cuda/runtime/scratch.h"
#include "kernels/cuda/tiled/menu.h"

namespace mnisttrain::tiled {
namespace {

constexpr int kAddingThreads = 256;
constexpr double kMostScratchBytes = 32 << 20;  // More would not stay in the L2 cache.

// Finishes C from the results of k's parts, which lie below each other. The order is fixed.
__global__ void add_parts_kernel(Matrix results, Product p) {
  const int element = blockIdx.x * kAddingThreads + threadIdx.x, i = element / p.n(),
            j = element % p.n();
  await_previous_kernel();
  if (i >= p.m()) return;
  float sum = 0;
#pragma unroll 4
  for (int row = i; row < results.rows; row += p.m()) sum += results(row, j);
  p.store(i, j, sum);
}

double bytes_of_parts(const Shape& shape, int parts) {
  return parts > 1 ? sizeof(float) * (shape.n + 3.0) * shape.m * parts : 0;
}

class TiledGemm final : public Gemm {
 public:
  TiledGemm(Menu menu, cudaStream_t stream)
      : menu_(std::move(menu)), launch_(stream, menu_.choices[0].kernels[0].function) {}

  Facts facts() const override { return menu_.facts; }
  bool recommended() const override { return menu_.recommended; }
  Precision precision() const override { return menu_.precision; }
  // This is enough for any smaller product too.
  double scratch_bytes(const Shape& shape) const override {
    return Scratch::most_bytes(
        std::min(kMostScratchBytes, bytes_of_parts(shape, menu_.parts.back())));
  }

 private:
  void multiply(const Product& p) override {
    const auto [choice, parts] = choose(p.shape());
    if (parts == 1) return launch(*choice, 1, p);
    void* scratch = scratch_.reserve(bytes_of_parts(p.shape(), parts));
    const Matrix results{static_cast<float*>(scratch), parts * p.m(), p.n(), round_up(p.n(), 4)};
    launch(*choice, parts, {p.a, p.b, results.block(0, 0, p.m(), p.n())});
    launch_(add_parts_kernel, {ceil_div(p.m() * p.n(), kAddingThreads), kAddingThreads}, results,
            p);
  }

  std::pair<const Choice*, int> choose(const Shape& shape) const {
    std::pair best{menu_.choices.data(), 1};
    double least = INFINITY;
    for (const int parts : menu_.parts) {
      const double adding = adding_cycles(shape, parts, multiprocessors_, menu_.costs);
      if (adding >= least || bytes_of_parts(shape, parts) > kMostScratchBytes) break;
      for (const Choice& choice : menu_.choices) {
        const double cycles =
            adding + estimated_cycles(choice.tiling, shape, multiprocessors_, menu_.costs, parts);
        if (cycles < least) least = cycles, best = {&choice, parts};
      }
    }
    return best;
  }

  void launch(const Choice& choice, int parts, const Product& p) const {
    const Kernel& kernel = choice.kernels[2 * p.a.transposed + p.b.transposed];
    const int tiles = static_cast<int>(choice.tiling.blocks(p.shape()));
    const int shared_bytes =
        std::max(kernel.shared_bytes, launch_.fair_shared_bytes(tiles * parts));
    allow_shared_bytes(kernel.function, shared_bytes);
    launch_(kernel.function, {tiles, choice.tiling.threads(), shared_bytes, parts}, p);
  }

  Menu menu_;
  Launcher launch_;
  Scratch scratch_;
  int multiprocessors_ = device_attribute(cudaDevAttrMultiProcessorCount);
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
