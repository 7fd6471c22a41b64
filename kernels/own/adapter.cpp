#include "kernels/own/adapter.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/runtime/threads.h"
#include "kernels/own/gpu.h"
#include "kernels/watchdog.h"
#include "support/text.h"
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

}  // namespace

Shape Adapter::native(const Shape& shape) const {
  if (can_.everything && can_.multiple == 1) return shape;
  const auto padded = [&](int size) {
    if (can_.square) size = std::max({shape.m, shape.n, shape.k});
    return can_.multiple == 0 ? static_cast<int>(std::bit_ceil<unsigned>(size))
                              : round_up(size, can_.multiple);
  };
  Shape whole{padded(shape.m), padded(shape.n), padded(shape.k)};
  whole.transpose_a =
      can_.transposes && shape.transpose_a && whole.m == shape.m && whole.k == shape.k;
  whole.transpose_b =
      can_.transposes && shape.transpose_b && whole.k == shape.k && whole.n == shape.n;
  return whole;
}

double Adapter::scratch_bytes(const Shape& shape) const {
  const auto [m, n, k, transpose_a, transpose_b] = native(shape);
  return 2 * sizeof(float) * (1.0 * m * k + 1.0 * k * n + 1.0 * m * n);
}

// The operands that the kernel cannot take where they are lie in scratch memory.
Product Adapter::inner(const Product& p) {
  const Shape s = native(p.shape());
  if (can_.everything && s == p.shape()) return p;
  const auto takes = [&](const Operand& x, int rows, int cols) {
    return x.rows == rows && x.cols == cols && (can_.transposes || !x.transposed) &&
           (can_.strides || x.stride == cols) && reinterpret_cast<std::uintptr_t>(x.data) % 64 == 0;
  };
  const bool scales =
      (can_.alpha || p.alpha == 1) && (can_.beta || p.beta == 0 || (can_.adds && p.beta == 1));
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
    if (p.k() > 0) kernel_(inner(p));
  } catch (const NotRecordable& refusal) {
    facts_.try_emplace("no_graph", refusal.reason);
    throw;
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

std::string padding_note(const Gemm& gemm, const std::vector<Shape>& shapes) {
  const auto* adapter = dynamic_cast<const Adapter*>(&gemm);
  double asked = 0, done = 0;
  for (const Shape& shape : shapes)
    asked += shape.flops(), done += (adapter != nullptr ? adapter->native(shape) : shape).flops();
  if (done == asked) return "";
  return fmt::format("padding{} makes the kernel do {}× the arithmetic",
                     adapter->abilities().square ? " to squares" : "", format_number(done / asked));
}

}  // namespace mnisttrain
