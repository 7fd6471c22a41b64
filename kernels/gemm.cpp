#include "kernels/gemm.h"

#include "kernels/worker/watch.h"
#include "support/error.h"

namespace mnisttrain {

std::string Shape::name() const { return fmt::format("{}x{}x{}:{}", m, n, k, op()); }

void refuse_option(const std::string& message) { refuse("{}", message); }

void cannot_run(const std::string& reason) { fail(Status::kUnavailable, "{}", reason); }

void Gemm::operator()(const Product& product) {
  const Operand& a = product.a;
  const Operand& b = product.b;
  if (a.rows != product.m() || b.cols != product.n() || a.cols != b.rows) {
    fail(Status::kFailed, "cannot multiply {}x{} by {}x{} into {}x{}", a.rows, a.cols, b.rows,
         b.cols, product.m(), product.n());
  }
  const Watchdog watchdog(product.shape());
  if (product.m() > 0 && product.n() > 0) multiply(product);
}

}  // namespace mnisttrain
