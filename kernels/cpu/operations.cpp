// The CPU's non-GEMM operations: plain loops that the compiler vectorises. Highway compiles them
// once for each instruction set, by including this file again, and picks one at run time.
#include "kernels/cpu/operations.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/operations.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace mnisttrain::HWY_NAMESPACE {

void gather_rows(Examples examples, const int* indices, Matrix x, int* labels, Range rows) {
  const auto pixels_of = [&](int i) {
    return examples.pixels + std::ptrdiff_t{indices[i]} * x.cols;
  };
  for (int i = rows.first(); i < rows.end; ++i) {
    // Shuffled examples come from all over main memory, so ask for them a few rows ahead.
    if (i + 4 < rows.end) {
      for (int j = 0; j < x.cols; j += 64) __builtin_prefetch(pixels_of(i + 4) + j);
    }
    const std::uint8_t* HWY_RESTRICT from = pixels_of(i);
    float* HWY_RESTRICT to = x.row(i);
    for (int j = 0; j < x.cols; ++j) to[j] = static_cast<float>(from[j]) * kPixelScale;
    labels[i] = examples.labels[indices[i]];
  }
}

void bias_relu_rows(Matrix y, const float* HWY_RESTRICT bias, Range rows) {
  for (int i = rows.first(); i < rows.end; ++i) {
    float* HWY_RESTRICT row = y.row(i);
    for (int j = 0; j < y.cols; ++j) row[j] = std::max(row[j] + bias[j], 0.0F);
  }
}

void softmax_rows(Matrix z, const float* bias, const int* labels, Tally* tallies, Matrix dz,
                  Range rows) {
  // Smaller probabilities change no sum, but their products would be slow denormals.
  constexpr float kLeastExponent = -40;
  const float mean = 1 / static_cast<float>(z.rows);
  for (int i = rows.first(); i < rows.end; ++i) {
    float* row = dz.row(i);
    for (int j = 0; j < z.cols; ++j) row[j] = z(i, j) + bias[j];
    const auto best = std::max_element(row, row + z.cols) - row;
    const float top = row[best];
    const float margin = top - row[labels[i]];
    float sum = 0;
    for (int j = 0; j < z.cols; ++j) {
      row[j] = row[j] - top < kLeastExponent ? 0 : std::exp(row[j] - top);
      sum += row[j];
    }
    for (int j = 0; j < z.cols; ++j) row[j] *= mean / sum;
    row[labels[i]] -= mean;
    tallies[i].loss += std::log(sum) + margin;
    tallies[i].correct += best == labels[i] ? 1 : 0;
  }
}

void sum_columns(Matrix dy, float* HWY_RESTRICT sums) {
  std::fill_n(sums, dy.cols, 0.0F);
  for (int i = 0; i < dy.rows; ++i) {
    for (int j = 0; j < dy.cols; ++j) sums[j] += dy(i, j);
  }
}

void relu_backward_block(Matrix y, Matrix dy, float* HWY_RESTRICT sums) {
  std::fill_n(sums, dy.cols, 0.0F);
  for (int i = 0; i < dy.rows; ++i) {
    const float* HWY_RESTRICT outputs = y.row(i);
    float* HWY_RESTRICT row = dy.row(i);
    for (int j = 0; j < dy.cols; ++j) {
      const float gradient = row[j];
      row[j] = outputs[j] > 0 ? gradient : 0;
      sums[j] += row[j];
    }
  }
}

void update_range(ParameterArrays p, Update update, Range range) {
  if (p.second_moments == nullptr) {
#pragma omp simd
    for (std::ptrdiff_t i = range.begin; i < range.end; ++i) {
      update.sgd(p.values[i], p.gradients[i], p.first_moments[i]);
    }
  } else {
#pragma omp simd
    for (std::ptrdiff_t i = range.begin; i < range.end; ++i) {
      update.adamw(p.values[i], p.gradients[i], p.first_moments[i], p.second_moments[i]);
    }
  }
}

}  // namespace mnisttrain::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mnisttrain {
namespace {

HWY_EXPORT(gather_rows);
HWY_EXPORT(bias_relu_rows);
HWY_EXPORT(softmax_rows);
HWY_EXPORT(sum_columns);
HWY_EXPORT(relu_backward_block);
HWY_EXPORT(update_range);

class CpuOperations final : public Operations {
 public:
  explicit CpuOperations(int threads) : threads_(threads) {}

  void gather(Examples examples, const int* indices, Matrix x, int* labels) override {
    split(x.rows, 1, x.cols, [&](Range rows) {
      HWY_DYNAMIC_DISPATCH(gather_rows)(examples, indices, x, labels, rows);
    });
  }

  void bias_relu(Matrix y, const float* bias) override {
    split(y.rows, 1, y.cols, [&](Range rows) {
      HWY_DYNAMIC_DISPATCH(bias_relu_rows)(y, bias, rows);
    });
  }

  void softmax_loss(Matrix z, const float* bias, const int* labels, Tally* tallies, Matrix dz,
                    float* bias_gradient) override {
    constexpr int kExpCost = 32;  // in vectorised cells
    split(z.rows, 1, z.cols * kExpCost, [&](Range rows) {
      HWY_DYNAMIC_DISPATCH(softmax_rows)(z, bias, labels, tallies, dz, rows);
    });
    HWY_DYNAMIC_DISPATCH(sum_columns)(dz, bias_gradient);
  }

  void relu_backward(Matrix y, Matrix dy, float* bias_gradient) override {
    split(y.cols, kLineFloats, y.rows, [&](Range cols) {
      const auto part = [&](Matrix x) { return x.block(0, cols.first(), x.rows, cols.size()); };
      HWY_DYNAMIC_DISPATCH(relu_backward_block)(part(y), part(dy), bias_gradient + cols.begin);
    });
  }

  void update(ParameterArrays parameters, const Update* update) override {
    split(static_cast<std::ptrdiff_t>(parameters.size), kLineFloats, 1, [&](Range range) {
      HWY_DYNAMIC_DISPATCH(update_range)(parameters, *update, range);
    });
  }

 private:
  static constexpr int kLineFloats = 16;  // threads that shared a cache line would fight over it

  // Shares out `size` items of `cells` cells each, at multiples of `unit`.
  template <class Body>
  void split(std::ptrdiff_t size, int unit, int cells, const Body& body) const {
    constexpr double kLeastCells = 8192;  // a few microseconds, which is what waking a thread costs
    const int parts = worthwhile_parts(threads_, static_cast<double>(size) * cells, kLeastCells);
    run_parts(threads_, parts, [&](int part) { body(share(size, unit, part, parts)); });
  }

  int threads_;
};

}  // namespace

std::unique_ptr<Operations> make_cpu_operations(int threads) {
  return std::make_unique<CpuOperations>(threads);
}

}  // namespace mnisttrain
#endif
