// cuda_fused for large models. Every matrix of the step is kept as slabs, so nothing is converted
// twice, and a step is little more than its products (jobs.cuh and descend.cuh). A slab here is one
// of cuda_hopper's, and not the run of pixels that the persistent kernel calls so.
//
// What limits it: the tensor cores, and the optimizer's trip through main memory.
#include <algorithm>
#include <utility>

#include "kernels/cuda/fused/slabs/descend.cuh"
#include "kernels/cuda/fused/slabs/ends.cuh"
#include "kernels/cuda/fused/slabs/steps.h"

namespace mnisttrain::fused {
namespace {

using namespace hopper;

// Where everything lies in the steps' memory, which starts at `base`.
class Layout {
 public:
  Layout(const StepShape& shape, int multiprocessors, std::byte* base = nullptr)
      : rows(round_up(shape.batch_size, kLines)), depth_(depth_of(shape.precision)), base_(base) {
    constexpr std::int64_t kGatheredSlabs = (32 << 20) / sizeof(Slab);
    const int inputs = shape.layers[0].inputs;
    most_steps =
        static_cast<int>(std::max<std::int64_t>(kGatheredSlabs / sized(rows, inputs).count(), 1));
    labels = take<int>(most_steps * rows);
    for (const Layer& layer : shape.layers) {
      const int padded = round_up(layer.outputs, kLines);
      layers.push_back({layer, slabs(layers.empty() ? most_steps * rows : rows, layer.inputs),
                        slabs(layer.inputs, layer.outputs), slabs(rows, layer.outputs),
                        floats(rows / kLossRows, padded)});
    }
    const SlabLayer& last = layers.back();
    const int tiles = rows / kLines * last.output_tiles();
    const int parts = std::clamp(multiprocessors / tiles, 1, ceil_div(last.layer.inputs, depth_));
    logits = {floats(rows * parts, round_up(last.layer.outputs, 4)), parts};
  }

  int rows;        // of a batch, with its padding
  int most_steps;  // whose batches are gathered at once, as the first layer's X
  int* labels;
  std::vector<SlabLayer> layers;
  PartialLogits logits;
  std::size_t bytes = 0;

 private:
  template <class T>
  T* take(std::size_t count) {
    const std::size_t at = std::exchange(bytes, bytes + round_up(count * sizeof(T), 256));
    return base_ != nullptr ? reinterpret_cast<T*>(base_ + at) : nullptr;
  }

  SlabMatrix sized(int height, int width) const {
    return {ceil_div(height, kLines), round_up(width, kLines) / depth_};
  }

  SlabMatrix slabs(int height, int width) {
    SlabMatrix matrix = sized(height, width);
    matrix.data = take<Slab>(matrix.count());
    return matrix;
  }

  Matrix floats(int height, int width) {
    return {take<float>(std::size_t{1} * height * width), height, width};
  }

  int depth_;
  std::byte* base_;
};

template <Precision kPrecision>
class SlabSteps final : public Steps {
 public:
  SlabSteps(const StepShape& shape, const StepMemory& memory, Device& device, int blocks)
      : shape_(shape),
        memory_(memory),
        blocks_(blocks),
        launch_(device.gemm_setup().stream, gather_kernel<kPrecision>),
        buffer_(device, Layout(shape, blocks).bytes),
        layout_(shape, blocks, buffer_.data()) {
    load_kernel<Forward<kPrecision>>();
    load_kernel<Logits<kPrecision>>();
    load_kernel<Backward<kPrecision>>();
    adamw_ ? load_kernel<Descend<kPrecision, true>>() : load_kernel<Descend<kPrecision, false>>();
    // A single block gets the largest share.
    allow_shared_bytes(loss_kernel<kPrecision>, launch_.fair_shared_bytes(1));
  }

  void run(std::span<const int> order, const Update* updates) override {
    descend(0, nullptr);  // The weights may have been changed since the last run.
    const int examples = static_cast<int>(order.size()), batch_size = shape_.batch_size;
    for (int step = 0; step < ceil_div(examples, batch_size); ++step) {
      const int first = step * batch_size, slot = step % layout_.most_steps;
      if (slot == 0) gather(order.subspan(first));
      train(slot, std::min(batch_size, examples - first), updates + step);
    }
  }

 private:
  void gather(std::span<const int> order) const {
    const int count = static_cast<int>(order.size());
    const int steps = std::min(layout_.most_steps, ceil_div(count, shape_.batch_size));
    const SlabLayer& first = layout_.layers[0];
    launch_(gather_kernel<kPrecision>, {steps * layout_.rows / kGatherRows, 32 * kGatherRows},
            Batches{memory_.examples, order.data(), count, first.layer.inputs, shape_.batch_size,
                    first.x, layout_.labels});
  }

  void train(int slot, int rows, const Update* update) {
    layers_[0].x.data = &layout_.layers[0].x.at(slot * layout_.rows / kLines, 0);
    const Targets targets{layout_.labels + slot * layout_.rows, shape_.label_smoothing};
    const int last = static_cast<int>(layers_.size()) - 1;
    const auto bias = [&](int l) { return memory_.parameters.values + layers_[l].layer.bias; };

    for (int l = 0; l < last; ++l)
      multiply(Forward<kPrecision>{{}, layers_[l], rows, bias(l), layers_[l + 1].x});
    multiply(Logits<kPrecision>{{}, layers_[last], rows, layout_.logits});
    const int loss_blocks = round_up(rows, kLines) / kLossRows;
    launch_(loss_kernel<kPrecision>,
            {loss_blocks, 32 * kLossRows, launch_.fair_shared_bytes(loss_blocks)}, layers_[last],
            layout_.logits, bias(last), targets, memory_.tallies);
    for (int l = last; l > 0; --l)
      multiply(Backward<kPrecision>{{}, layers_[l], layers_[l - 1], rows});
    descend(rows, update);
  }

  void descend(int rows, const Update* update) const {
    adamw_ ? descend_by<true>(rows, update) : descend_by<false>(rows, update);
  }

  // All layers' tiles are shared out together, which leaves fewer multiprocessors idle.
  template <bool kAdamW>
  void descend_by(int rows, const Update* update) const {
    for (std::size_t next = 0; next < layers_.size();) {
      Descend<kPrecision, kAdamW> job{{}, rows, memory_.parameters, update};
      while (next < layers_.size() && job.count < job.kMostLayers) job.add(layers_[next++]);
      multiply(job);
    }
  }

  template <class Job>
  void multiply(const Job& job) const {
    start(job, blocks_, launch_);
  }

  StepShape shape_;
  StepMemory memory_;
  int blocks_;
  Launcher launch_;
  Buffer<std::byte> buffer_;
  Layout layout_;
  std::vector<SlabLayer> layers_ = layout_.layers;  // with the present batch as the first X
  bool adamw_ = memory_.parameters.second_moments != nullptr;
};

}  // namespace

double slab_steps_bytes(const StepShape& shape, int multiprocessors) {
  return static_cast<double>(Layout(shape, multiprocessors).bytes);
}

std::unique_ptr<Steps> make_slab_steps(const StepShape& shape, const StepMemory& memory,
                                       Device& device, int multiprocessors) {
  using enum Precision;
  if (shape.precision == kFp32)
    return std::make_unique<SlabSteps<kFp32>>(shape, memory, device, multiprocessors);
  if (shape.precision == kTf32)
    return std::make_unique<SlabSteps<kTf32>>(shape, memory, device, multiprocessors);
  return std::make_unique<SlabSteps<kBf16>>(shape, memory, device, multiprocessors);
}

}  // namespace mnisttrain::fused
