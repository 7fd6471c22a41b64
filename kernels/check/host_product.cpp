#include "kernels/check/host_product.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/check/judge.h"
#include "support/arithmetic.h"
#include "support/random.h"

namespace mnisttrain {
namespace {

constexpr std::uint32_t kGuardBits = 0x7fc0beef;  // a NaN that no arithmetic produces unprompted

bool is_guard(float x) { return std::bit_cast<std::uint32_t>(x) == kGuardBits; }

}  // namespace

std::string GemmCase::name() const {
  constexpr std::array kLayouts{"dense", "padded", "misaligned"};
  constexpr std::array kValues{"random",     "integers", "positive", "scaled",
                               "wide range", "tiny",     "whole"};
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
      c_(store(case_.shape.m, case_.shape.n, false, 2)) {}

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
  if (which == 2 && case_.beta == 0 && !case_.stale_c && !case_.zero_c) return stored;
  Random random(which + 3 * case_.seed, Purpose::kMatrices, stored.floats.size());
  const auto draw = [&](int row, int col) -> float {
    if (which == 2 && case_.zero_c) return 0;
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
      case Values::kWhole:
        return static_cast<float>((1 + random.below(4)) * (1 - 2 * random.below(2)));
      case Values::kTiny:
        return random.within(0x1p-30F);
      default:
        return random.within(1);
    }
  };
  for (int i = 0; i < height; ++i) {
    float* line = &stored.floats[stored.offset + i * stored.shape.stride];
    for (int j = 0; j < width; ++j) line[j] = transposed ? draw(j, i) : draw(i, j);
  }
  if (which < 2 && case_.nudged && height * width > 0)
    stored.floats[stored.offset + height / 2 * stored.shape.stride + width / 2] += 1;
  return stored;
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
  if (!guards_intact(floats)) return {"it wrote outside C", 0, {Fault::kWroteOutside, 'C'}};
  const Operand before = c();
  const Product whole{a(),
                      b(),
                      {const_cast<float*>(before.data), before.rows, before.cols, before.stride},
                      case_.alpha,
                      case_.beta};
  const int rows = whole.m() - first_row;
  return judge_product(whole.block(first_row, 0, rows, whole.n()),
                       c(floats).block(first_row, 0, rows, whole.n()),
                       {precision, case_.values == Values::kIntegers});
}

}  // namespace mnisttrain
