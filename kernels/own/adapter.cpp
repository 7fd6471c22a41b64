#include "kernels/own/adapter.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/runtime/threads.h"
#include "kernels/kernel_error.h"
#include "kernels/own/gpu.h"
#include "kernels/worker/watch.h"
#include "support/vectorise.h"

namespace mnisttrain {
namespace {

// As blend_on_gpu, for some rows. A transposed operand is read a cache line from each of its rows.
FOR_EACH_VECTOR_WIDTH void blend_rows(Operand from, Matrix to, float alpha, float beta,
                                      Range rows) {
  constexpr int kTile = 16;
  for (int i = rows.first(); i < rows.end; ++i) {
    const int copied = i < from.rows && beta == 0 ? std::min(from.cols, to.cols) : 0;
    float* row = to.row(i);
    for (int j = copied; j < to.cols; ++j) row[j] = beta == 0 ? 0 : beta * row[j];
  }
  const int height = std::min<int>(rows.end, from.rows), width = std::min(from.cols, to.cols);
  const int step = from.transposed ? kTile : width;
  for (int top = rows.first(); top < height; top += kTile) {
    for (int left = 0; left < width; left += step) {
      for (int i = top; i < std::min(top + kTile, height); ++i) {
        float* __restrict row = to.row(i);
        for (int j = left; j < std::min(left + step, width); ++j)
          row[j] = beta == 0 ? alpha * from(i, j) : row[j] + alpha * from(i, j);
      }
    }
  }
}

// Gives a kernel its own floating-point mode for one call, and keeps what it makes of that.
class SwapFloatMode {
 public:
  explicit SwapFloatMode(femode_t& its) : its_(its) {
    ::fegetmode(&ours_);
    ::fesetmode(&its_);
  }
  SwapFloatMode(const SwapFloatMode&) = delete;
  SwapFloatMode& operator=(const SwapFloatMode&) = delete;
  ~SwapFloatMode() {
    ::fegetmode(&its_);
    ::fesetmode(&ours_);
  }

 private:
  femode_t& its_;
  femode_t ours_{};
};

}  // namespace

Shape Abilities::native(const Shape& shape) const {
  if (everything && multiple == 1) return shape;
  const auto padded = [&](int size) {
    if (square) size = std::max({shape.m, shape.n, shape.k});
    return multiple == 0 ? static_cast<int>(std::bit_ceil<unsigned>(size))
                         : round_up(size, multiple);
  };
  Shape whole{padded(shape.m), padded(shape.n), padded(shape.k)};
  whole.transpose_a = transposes && shape.transpose_a && whole.m == shape.m && whole.k == shape.k;
  whole.transpose_b = transposes && shape.transpose_b && whole.k == shape.k && whole.n == shape.n;
  return whole;
}

const KernelTraits& traits_of(const Gemm& gemm) {
  static const KernelTraits built_in{.users = false, .can = {.everything = true}};
  const auto* adapter = dynamic_cast<const Adapter*>(&gemm);
  return adapter != nullptr ? adapter->traits() : built_in;
}

Adapter::Adapter(Kernel kernel, KernelTraits traits, Facts facts, const GemmSetup& setup)
    : kernel_(std::move(kernel)),
      traits_(std::move(traits)),
      facts_(std::move(facts)),
      setup_(setup) {
  ::fegetmode(&float_mode_);  // as its library's constructors have left it
}

Stages Adapter::stages(const Product& p) {
  return {[this, p] { before(p); }, [this, p] { kernel(p); }, [this, p] { after(p); }};
}

void Adapter::multiply(const Product& p) {
  before(p);
  kernel(p);
  after(p);
}

double Adapter::scratch_bytes(const Shape& shape) const {
  const auto [m, n, k, transpose_a, transpose_b] = can_.native(shape);
  return 2 * sizeof(float) * (1.0 * m * k + 1.0 * k * n + 1.0 * m * n);
}

// The operands that the kernel cannot take where they are lie in scratch memory.
Product Adapter::inner(const Product& p) {
  const Shape s = can_.native(p.shape());
  if (can_.everything && s == p.shape()) return p;
  const auto takes = [&](const Operand& x, int rows, int cols) {
    return x.rows == rows && x.cols == cols && (can_.transposes || !x.transposed) &&
           (can_.strides || x.stride == cols) && reinterpret_cast<std::uintptr_t>(x.data) % 64 == 0;
  };
  const bool scales = (can_.alpha || p.alpha == 1) && (can_.beta || p.beta == 0);
  const bool in_place = scales && p.k() > 0 && takes(p.c, s.m, s.n);
  return {takes(p.a, s.m, s.k) ? p.a : scratch(0, s.m, s.k),
          takes(p.b, s.k, s.n) ? p.b : scratch(1, s.k, s.n), in_place ? p.c : scratch(2, s.m, s.n),
          in_place ? p.alpha : 1, in_place ? p.beta : 0};
}

void Adapter::before(const Product& p) {
  if (p.k() == 0) return;
  const Product q = inner(p);
  for (const auto& [from, to] : {std::pair(p.a, q.a), {p.b, q.b}}) {
    if (to.data != from.data) blend(from, {const_cast<float*>(to.data), to.rows, to.cols}, 1, 0);
  }
  // Most kernels with a beta multiply C by it even when it is 0, which would keep a NaN.
  if (q.beta == 0 && !can_.everything && (can_.adds || can_.beta)) blend({}, q.c, 0, 0);
}

void Adapter::kernel(const Product& p) {
  const Watchdog watchdog(p.shape());
  try {
    const SwapFloatMode swap(float_mode_);
    if (p.k() > 0) kernel_(inner(p));
  } catch (const NotRecordable& refusal) {
    facts_.try_emplace("no_graph", refusal.reason);
    throw;
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    if (current_watch() == nullptr) throw;  // for Python's caller to see
    throw KernelError({Fault::kCrashed}, error.what());
  }
}

void Adapter::after(const Product& p) {
  const Matrix made = p.k() > 0 ? inner(p).c : Matrix{};
  if (made.data != p.c.data) blend(made, p.c, p.alpha, p.beta);
}

Matrix Adapter::scratch(int which, int rows, int cols) {
  std::vector<Buffer<float>>& buffers = scratch_[which];
  const std::size_t size = std::size_t{1} * rows * cols;
  if (buffers.empty() || buffers.back().size() < size) buffers.emplace_back(*setup_.device, size);
  return {buffers.back().data(), rows, cols};
}

void Adapter::blend(const Operand& from, const Matrix& to, float alpha, float beta) const {
  if constexpr (own::kHasCuda) {
    if (setup_.team == nullptr) return own::blend_on_gpu(setup_.stream, from, to, alpha, beta);
  }
  const int parts = worthwhile_parts(setup_.threads, 1.0 * to.rows * to.cols, kLeastCells);
  setup_.team->run(
      parts, [&](int part) { blend_rows(from, to, alpha, beta, share(to.rows, 16, part, parts)); });
}

}  // namespace mnisttrain
