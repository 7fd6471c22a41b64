// The two ends of the forward pass, which are no products: the images, and the loss.
#pragma once

#include <climits>

#include "kernels/cuda/fused/slabs/jobs.cuh"

namespace mnisttrain::hopper {

// Pixels and the logits' gradients lie between -1 and 1, so their scale is known beforehand.
template <Precision kPrecision>
__device__ __forceinline__ void store_fractions(const SlabMatrix& x, int i, int j, Floats<4> run) {
  store_run<kPrecision>(heads_at<kPrecision>(x, i, j), run, Scale(1));
  if (j % depth_of(kPrecision) == 0) store_scale<kPrecision>(x, i, j, Scale(1));
}

// The batches of several steps, each padded to whole tiles. Padding has the label -1.
struct Batches {
  Examples examples;
  const int* order;
  int count;  // of the examples in `order`
  int inputs, batch_size;
  SlabMatrix x;
  int* labels;
};

inline constexpr int kGatherRows = 8;

// A warp takes a row.
template <Precision kPrecision>
__global__ void gather_kernel(Batches b) {
  await_previous_kernel();
  const int i = blockIdx.x * kGatherRows + threadIdx.x / 32, lane = threadIdx.x % 32;
  const int padded = round_up(b.batch_size, kLines);
  const int position = i / padded * b.batch_size + i % padded;
  const bool real = i % padded < b.batch_size && position < b.count;
  const std::ptrdiff_t example = real ? b.order[position] : 0;
  if (lane == 0) b.labels[i] = real ? b.examples.labels[example] : -1;
  const std::uint8_t* pixels = b.examples.pixels + example * b.inputs;
#pragma unroll 4
  for (int j = 4 * lane; j < round_up(b.inputs, kLines); j += kLines) {
    Floats<4> run;
    for (int e = 0; e < 4; ++e)
      run.at[e] = real && j + e < b.inputs ? __ldg(pixels + j + e) * kPixelScale : 0;
    store_fractions<kPrecision>(b.x, i, j, run);
  }
}

inline constexpr int kLossRows = 16;  // as many as a row of bias_sums covers

// One row's logits, in a warp. A lane keeps its first, and adds up any further ones again.
class Softmax {
 public:
  __device__ Softmax(const PartialLogits& z, const float* bias, int row, int classes)
      : z_(z), bias_(bias), row_(row), first_(lane_ < classes ? add_up(lane_) : 0) {
    for (int j = lane_; j < classes; j += 32) consider(j, logit(j));
    for (int step = 16; step > 0; step /= 2)
      consider(__shfl_xor_sync(kWholeWarp, best, step), __shfl_xor_sync(kWholeWarp, top, step));
    for (int j = lane_; j < classes; j += 32) sum += expf(logit(j) - top);
    for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(kWholeWarp, sum, step);
  }

  __device__ float logit(int j) const { return j == lane_ ? first_ : add_up(j); }

  int best = INT_MAX;  // the first class with the largest logit
  float top = -INFINITY, sum = 0;

 private:
  __device__ float add_up(int j) const {
    float total = bias_[j];
#pragma unroll 16
    for (int part = 0; part < z_.parts; ++part) total += z_.at(part, row_, j);
    return total;
  }

  __device__ void consider(int j, float value) {
    if (value > top || (value == top && j < best)) top = value, best = j;
  }

  const PartialLogits& z_;
  const float* bias_;
  int row_, lane_ = threadIdx.x % 32;
  float first_;
};

// Writes the last layer's dY = softmax(Z + bias) − target, a tile's width at a time, and tallies.
template <Precision kPrecision>
__global__ __launch_bounds__(32 * kLossRows) void loss_kernel(SlabLayer l, PartialLogits z,
                                                              const float* bias, Targets targets,
                                                              Tally* tallies) {
  __shared__ __align__(16) float dz[kLossRows][kLines];
  await_previous_kernel();
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, i = blockIdx.x * kLossRows + warp;
  const int classes = l.layer.outputs, label = targets.labels[i];
  const Softmax softmax(z, bias, i, classes);
  // This read needs the label, so any earlier it would hold up those of the logits.
  const Tally before = label >= 0 ? tallies[i] : Tally{};
  float loss = 0;
  for (int left = 0; left < classes; left += kLines) {
    for (int j = left + lane; j < left + kLines; j += 32) {
      dz[warp][j - left] = 0;
      if (j >= classes || label < 0) continue;
      const float target = targets.smoothing / classes + (j == label ? 1 - targets.smoothing : 0);
      const float shifted = softmax.logit(j) - softmax.top;
      dz[warp][j - left] = expf(shifted) / softmax.sum - target;
      if (target > 0) loss += target * (logf(softmax.sum) - shifted);
    }
    __syncthreads();
    store_fractions<kPrecision>(l.dy, i, left + 4 * lane, floats_at<4>(&dz[warp][4 * lane]));
    if (threadIdx.x < kLines) {
      float sum = 0;
      for (const auto& row : dz) sum += row[threadIdx.x];
      l.bias_sums(blockIdx.x, left + threadIdx.x) = sum;
    }
    __syncthreads();
  }
  for (int step = 16; step > 0; step /= 2) loss += __shfl_xor_sync(kWholeWarp, loss, step);
  if (lane == 0 && label >= 0)
    tallies[i] = {before.loss + loss, before.correct + (softmax.best == label)};
}

}  // namespace mnisttrain::hopper
