// eigen: what a good header library gives, compiled for the best instruction set of this CPU.
//
// What limits it: Eigen packs both operands for every product, however small, and clears C first.
#include <fmt/core.h>

#include "kernels/cpu/eigen/variant.h"
#include "kernels/cpu/threads.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

EigenVariant best_variant() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq")) return eigen_avx512();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return eigen_avx2();
#endif
  return eigen_baseline();
}

class EigenGemm final : public Gemm {
 public:
  explicit EigenGemm(int threads) : threads_(threads) {}

  Facts facts() const override {
    return {{"eigen", fmt::format("{}.{}.{}", eigen_.world, eigen_.major, eigen_.minor)},
            {"simd", split(eigen_.simd).front()}};
  }

 private:
  void multiply(const Product& p) override {
    static const bool own = getenv("ET");
    if (own) return eigen_.multiply(p);
    for_each_block(p, threads_, 4, 16, [&](const Product& block, int) { eigen_.multiply(block); });
  }

  int threads_;
  EigenVariant eigen_ = best_variant();
};

}  // namespace

std::unique_ptr<Gemm> make_eigen(const GemmSetup& setup) {
  return std::make_unique<EigenGemm>(setup.threads);
}

}  // namespace mnisttrain
