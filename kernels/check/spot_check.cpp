#include "kernels/check/spot_check.h"

#include <algorithm>
#include <cmath>

#include "kernels/own/adapter.h"
#include "support/random.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

constexpr int kSamples = 64;
constexpr std::size_t kMargin = 1 << 14;  // floats after each matrix, for a kernel that overruns it

// An array on the device that repeats a block of values, so the host need not hold it.
class Repeating {
 public:
  static constexpr std::size_t kPeriod = 16381;  // a prime, so that the rows of a matrix differ

  Repeating(Device& device, std::size_t size, const std::function<float()>& draw)
      : buffer(device, size + kMargin), block_(kPeriod) {
    std::ranges::generate(block_, draw);
    buffer.upload(block_);
    for (std::size_t done = kPeriod; done < buffer.size(); done *= 2)
      device.copy(buffer.data() + done, buffer.data(),
                  sizeof(float) * std::min(done, buffer.size() - done));
  }

  Operand matrix(int rows, int cols, bool transposed) const {
    return {buffer.data(), rows, cols, transposed ? rows : cols, transposed};
  }
  float at(const Operand& x, int i, int j) const {
    return block_[(i * x.row_step() + j * x.col_step()) % kPeriod];
  }

  Buffer<float> buffer;

 private:
  std::vector<float> block_;
};

// Returns what is wrong with `c`, which has the margin after it.
std::string judge(const Product& p, const Repeating& a, const Repeating& b,
                  std::span<const float> c, const PrecisionTraits& limits, Random& random) {
  const auto is_nan = [](float x) { return std::isnan(x); };
  const std::span<const float> cells = c.first(c.size() - kMargin);
  if (!std::ranges::all_of(c.last(kMargin), is_nan)) return "it wrote outside C";
  if (const auto cell = std::ranges::find_if(cells, is_nan) - cells.begin();
      cell < std::ssize(cells))
    return fmt::format("C({}, {}) is nan", cell / p.n(), cell % p.n());
  double squared_error = 0, squared_size = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    // Bugs gather in the last row and the last column.
    const int i = sample % 8 < 2 ? p.m() - 1 : random.below(p.m()),
              j = sample % 4 == 0 ? p.n() - 1 : random.below(p.n());
    double sum = 0, size = 0;
    for (int k = 0; k < p.k(); ++k) {
      const double term = double{a.at(p.a, i, k)} * b.at(p.b, k, j);
      sum += term, size += std::abs(term);
    }
    const float got = cells[std::size_t{1} * i * p.n() + j];
    if (!(std::abs(got - sum) <= ((p.k() + 16) * 0x1p-24 + limits.term_error) * size))
      return fmt::format("C({}, {}) is {}, not {:.9g}", i, j, got, sum);
    squared_error += (got - sum) * (got - sum),
        squared_size += std::max(sum * sum, size * size / 16 / p.k());
  }
  const double bound = std::max(limits.norm_error, std::sqrt(p.k()) * 0x1p-24);
  return squared_error <= bound * bound * squared_size
             ? ""
             : fmt::format("its norm-wise error is {:.1e}, over {:.0e}",
                           std::sqrt(squared_error / squared_size), bound);
}

}  // namespace

void spot_check(const Backend& backend, std::vector<Shape> shapes, int seed, double seconds) {
  Device& device = *backend.device;
  const auto* adapter = dynamic_cast<const Adapter*>(backend.gemm.get());
  const auto flops = [&](const Shape& s) {
    return (adapter != nullptr ? adapter->native(s) : s).flops();
  };
  std::ranges::stable_sort(shapes, {}, flops);
  const auto most = [&](int Shape::*rows, int Shape::*cols) {
    std::size_t cells = 0;
    for (const Shape& s : shapes) cells = std::max(cells, std::size_t{1} * s.*rows * s.*cols);
    return cells;
  };
  Random random(seed, Purpose::kMatrices);
  // Every other A is mostly zeros, as pixels are, since a kernel may skip those.
  const Repeating dense(device, most(&Shape::m, &Shape::k), [&] { return random.within(1); });
  const Repeating sparse(device, most(&Shape::m, &Shape::k),
                         [&] { return random.below(4) == 0 ? random.within(1) : 0; });
  const Repeating b(device, most(&Shape::k, &Shape::n), [&] { return random.within(1); });
  const Repeating blank(device, most(&Shape::m, &Shape::n), [] { return NAN; });
  Buffer<float> c(device, blank.buffer.size());
  std::vector<float> got(c.size());

  double speed = 0;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    Shape s = shapes[i];
    while (i > 0 && s.m > 16 && flops(s) > speed * seconds) s.m /= 2;
    if (i > 0 && flops(s) > 10 * speed * seconds) continue;  // padding has undone that
    const Repeating& a = (i + seed) % 2 == 0 ? dense : sparse;
    const Product p{
        a.matrix(s.m, s.k, s.transpose_a), b.matrix(s.k, s.n, s.transpose_b), {c.data(), s.m, s.n}};
    const std::span<float> result(got.data(), std::size_t{1} * s.m * s.n + kMargin);
    c.upload({blank.buffer.data(), result.size()});
    const Stopwatch stopwatch;
    (*backend.gemm)(p);
    device.wait();
    // A first call on a GPU loads its kernel, which says nothing of its speed.
    speed = std::max(
        {speed, flops(s) / stopwatch.seconds(), device.kind() == DeviceKind::kCuda ? 1e11 : 0});
    device.copy(result.data(), c.data(), result.size_bytes());
    if (const std::string failure =
            judge(p, a, b, result, traits_of(backend.gemm->precision()), random);
        !failure.empty())
      throw WrongProduct(
          fmt::format("{} is wrong on this run's product {}: {}", backend.name, s.name(), failure),
          backend.name, s);
  }
}

}  // namespace mnisttrain
