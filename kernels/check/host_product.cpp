#include "kernels/check/host_product.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "support/arithmetic.h"
#include "support/random.h"
#include "support/vectorise.h"

namespace mnisttrain {
namespace {

constexpr std::uint32_t kGuardBits = 0x7fc0beef;  // a NaN that no arithmetic produces unprompted
constexpr double kMaxReferenceFlops = 4e8;

bool is_guard(float x) { return std::bit_cast<std::uint32_t>(x) == kGuardBits; }

FOR_EACH_VECTOR_WIDTH void add_terms(double scale, const float* from, int count,
                                     double* __restrict sums, double* __restrict magnitudes) {
  for (int j = 0; j < count; ++j) {
    sums[j] += scale * from[j];
    magnitudes[j] += std::abs(scale * from[j]);
  }
}

}  // namespace

std::string GemmCase::name() const {
  constexpr std::array kLayouts{"dense", "padded", "misaligned"};
  constexpr std::array kValues{"random", "integers", "positive", "scaled", "wide range"};
  return fmt::format("{}, alpha {}, beta {}, {}, {}", shape.name(), alpha, beta,
                     kLayouts[static_cast<int>(layout)], kValues[static_cast<int>(values)]);
}

Operand HostProduct::Stored::in(const float* base) const {
  Operand view = shape;
  view.data = base + offset;
  return view;
}

HostProduct::HostProduct(const GemmCase& gemm_case)
    : case_(gemm_case),
      a_(store(case_.shape.m, case_.shape.k, case_.shape.transpose_a, 0)),
      b_(store(case_.shape.k, case_.shape.n, case_.shape.transpose_b, 1)),
      c_(store(case_.shape.m, case_.shape.n, false, 2)) {
  const Operand b = b_.in(b_.floats.data());
  std::vector<float> dense_b;
  dense_b.reserve(static_cast<std::size_t>(b.rows) * b.cols);
  for (int k = 0; k < b.rows; ++k) {
    for (int j = 0; j < b.cols; ++j) dense_b.push_back(b(k, j));
  }
  // An odd step meets every position within a tile, and this start meets the last edge.
  const int step = static_cast<int>(case_.shape.flops() / kMaxReferenceFlops) | 1;
  for (int i = (case_.shape.m - 1) % step; i >= 0 && i < case_.shape.m; i += step)
    expected_.push_back(expect_row(i, dense_b));
}

HostProduct::Stored HostProduct::store(int rows, int cols, bool transposed, int which) const {
  const int height = transposed ? cols : rows;
  const int width = transposed ? rows : cols;
  Stored stored{.offset = kGuardFloats, .shape = {nullptr, rows, cols, width, transposed}};
  if (case_.layout == Layout::kPadded) stored.shape.stride = round_up(width + 1, 4);
  if (case_.layout == Layout::kMisaligned) {
    stored.shape.stride = (width + 1) | 1;
    stored.offset += which + 1;
  }
  stored.floats.assign(
      stored.offset + height * stored.shape.stride + kGuardFloats,
      which == 2 || (case_.guarded >> which & 1) != 0 ? std::bit_cast<float>(kGuardBits) : 0);
  if (which == 2 && case_.beta == 0 && !case_.stale_c) return stored;
  Random random(which + 3 * case_.seed, Purpose::kMatrices, stored.floats.size());
  const auto draw = [&](int row, int col) -> float {
    switch (case_.values) {
      case Values::kIntegers:
        return which == 0 && random.below(4) > 0 ? 0 : static_cast<float>(random.below(9) - 4);
      case Values::kPositive:
        return std::abs(random.within(1));
      case Values::kScaled:
        return std::ldexp(random.within(1),
                          which == 2 ? 0 : (which == 0 ? row : col) * 37 % 61 - 30);
      case Values::kWideRange:
        return std::ldexp(random.within(1) < 0 ? -1.0F : 1.0F, -random.below(20)) *
               (0.75F + random.within(0.25F));
      default:
        return random.within(1);
    }
  };
  for (int i = 0; i < height; ++i) {
    float* line = &stored.floats[stored.offset + i * stored.shape.stride];
    for (int j = 0; j < width; ++j) line[j] = transposed ? draw(j, i) : draw(i, j);
  }
  return stored;
}

HostProduct::Expected HostProduct::expect_row(int row, const std::vector<float>& dense_b) const {
  const Operand a = a_.in(a_.floats.data());
  const Operand c = c_.in(c_.floats.data());
  Expected expected{row, std::vector<double>(c.cols), std::vector<double>(c.cols)};
  const auto add_row = [&](double scale, const float* from) {
    add_terms(scale, from, c.cols, expected.values.data(), expected.magnitudes.data());
  };
  for (int k = 0; k < a.cols; ++k) {
    add_row(double{case_.alpha} * a(row, k), dense_b.data() + std::ptrdiff_t{k} * c.cols);
  }
  if (case_.beta != 0) add_row(case_.beta, &c(row, 0));
  return expected;
}

HostProduct::Copy HostProduct::copy_to(Device& device) const {
  Copy copy{{device, a_.floats}, {device, b_.floats}, {device, c_.floats}, {}};
  const Matrix c{copy.c.data() + c_.offset, c_.shape.rows, c_.shape.cols, c_.shape.stride};
  copy.product = {a_.in(copy.a.data()), b_.in(copy.b.data()), c, case_.alpha, case_.beta};
  device.wait();
  return copy;
}

void HostProduct::upload_operands(const Copy& copy, Device& device) const {
  device.copy(copy.a.data(), a_.floats.data(), sizeof(float) * a_.floats.size());
  device.copy(copy.b.data(), b_.floats.data(), sizeof(float) * b_.floats.size());
}

void HostProduct::upload_c(const Copy& copy, Device& device) const {
  device.copy(copy.c.data(), c_.floats.data(), sizeof(float) * c_.floats.size());
}

std::string HostProduct::changed_operand(const Copy& copy) const {
  const auto differs = [](const Buffer<float>& buffer, const Stored& stored) {
    return std::memcmp(buffer.download().data(), stored.floats.data(),
                       sizeof(float) * buffer.size()) != 0;
  };
  return differs(copy.a, a_) ? "A" : differs(copy.b, b_) ? "B" : "";
}

bool HostProduct::guards_intact(const std::vector<float>& c) const {
  auto gap = c.begin();
  for (int i = 0; i < c_.shape.rows; ++i) {
    const auto row = c.begin() + c_.offset + i * c_.shape.stride;
    if (!std::all_of(gap, row, is_guard)) return false;
    gap = row + c_.shape.cols;
  }
  return std::all_of(gap, c.end(), is_guard);
}

Verdict HostProduct::judge(const Copy& copy, Precision precision, int first_row) const {
  const std::vector<float> floats = copy.c.download();
  if (!guards_intact(floats)) return {"it wrote outside C"};
  const Operand c = c_.in(floats.data());
  const double terms = case_.shape.k + 1;
  const PrecisionTraits& limits = traits_of(precision);
  const double relative_bound =
      case_.values == Values::kIntegers ? 0 : (terms + 15) * 0x1p-24 + limits.term_error;
  double squared_error = 0;
  double squared_size = 0;
  for (const Expected& expected : expected_) {
    if (expected.row < first_row) continue;
    for (int j = 0; j < c.cols; ++j) {
      const double value = expected.values[j];
      const double error = std::abs(c(expected.row, j) - value);
      if (!(error <= relative_bound * expected.magnitudes[j])) {
        return {
            fmt::format("C({}, {}) is {}, not {:.8g}", expected.row, j, c(expected.row, j), value)};
      }
      squared_error += error * error;
      // A sum that cancels by chance counts at the size that such sums typically have.
      squared_size += std::max(value * value, std::pow(expected.magnitudes[j] / 4, 2) / terms);
    }
  }
  for (int i = first_row; i < c.rows; ++i) {  // also in the rows without a reference
    const float* cell =
        std::find_if(&c(i, 0), &c(i, 0) + c.cols, [](float x) { return std::isnan(x); });
    if (cell != &c(i, 0) + c.cols) return {fmt::format("C({}, {}) is nan", i, cell - &c(i, 0))};
  }
  const double error = squared_error == 0 ? 0 : std::sqrt(squared_error / squared_size);
  const double long_sum_error = std::sqrt(terms) * 0x1p-24;  // the larger past k = 28,000
  const double bound = std::max(limits.norm_error, long_sum_error);
  if (error <= bound) return {"", error};
  return {fmt::format("its norm-wise error is {:.1e}, over {:.0e}", error, bound), error};
}

}  // namespace mnisttrain
