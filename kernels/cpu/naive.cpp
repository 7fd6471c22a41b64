// naive: the definition of a matrix product, as three loops on one thread.
//
// What limits it: each addition waits for the one before. And memory is read in cache lines of 16
// floats, but every step down a column of B lands on a new line, of which it uses one float.
#include "kernels/gemm.h"

namespace mnisttrain {
namespace {

class Naive final : public Gemm {
  void multiply(const Product& p) override {
    for (int i = 0; i < p.m(); ++i) {
      for (int j = 0; j < p.n(); ++j) {
        float sum = 0;
        for (int k = 0; k < p.k(); ++k) sum += p.a(i, k) * p.b(k, j);
        p.store(i, j, sum);
      }
    }
  }
};

}  // namespace

std::unique_ptr<Gemm> make_naive(const GemmSetup&) { return std::make_unique<Naive>(); }

}  // namespace mnisttrain
