// fused: the weights stay where they are used. A layered step passes its matrices from one core's
// cache to another's ten times. Here each thread owns some of the hidden units, with their weights
// and their optimizer state, and only the pixels and the logits travel. A step has two phases:
//
//   1. Each thread takes some images. It adds up the threads' parts of their logits, and finds the
//      loss's gradient dZ.
//   2. Each thread takes its own units. It learns from this batch, and goes forward on the next:
//        dH = dZ · W₂ᵀ    W₂ -= Hᵀ · dZ    W₁ -= Xᵀ · dH    H = relu(X · W₁)    its logits = H · W₂
//      The pixels that are not zero in the batch after that are listed too, by spare threads if
//      there are some.
//
// A linear model has no hidden units, so its threads own some pixels of every image instead. It
// lists nothing, since a list would serve too few weights to repay making it. Each phase is a job
// of the Team, so no thread waits at a barrier for one that is not running.
//
// What limits it: each multiply-add loads a vector from the L1 cache, as in `sparse`. With many
// threads, it is that every one of them reads all the lists.
#include <algorithm>
#include <array>

#include "kernels/cpu/blocked/blocked.h"
#include "kernels/cpu/fused/lists.h"
#include "kernels/cpu/runtime/operations.h"
#include "kernels/cpu/runtime/threads.h"
#include "kernels/steps.h"
#include "support/vectorise.h"

namespace mnisttrain::resident {
namespace {

constexpr int kLeastUnits = 32;  // for a thread; with fewer, reading the lists outweighs using them
constexpr int kListers = 2;  // spare threads; one would hold the others up, and more gain nothing

using Floats = std::shared_ptr<float[]>;
using Batch = std::span<const int>;  // the indices of its examples

Floats zeros(std::size_t count) {
  Floats floats = allocate_aligned<float>(count);
  std::fill_n(floats.get(), count, 0.0F);
  return floats;
}

FOR_EACH_VECTOR_WIDTH void apply_relu(float* h, std::ptrdiff_t count) {
  for (std::ptrdiff_t i = 0; i < count; ++i) h[i] = relu(h[i]);
}

FOR_EACH_VECTOR_WIDTH void undo_relu(const float* h, float* dh, std::ptrdiff_t count) {
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    const float gradient = dh[i];
    dh[i] = h[i] > 0 ? gradient : 0;
  }
}

FOR_EACH_VECTOR_WIDTH void add_to(float* sums, const float* terms, std::ptrdiff_t count) {
  for (std::ptrdiff_t i = 0; i < count; ++i) sums[i] += terms[i];
}

// Some columns of the first layer, few enough that a tile of their weights fits the L1 cache.
struct Panel {
  Range units;
  int width = round_up(units.size(), kLineFloats);
  std::array<Floats, 3> arrays{};  // [inputs + 1, width]: the values and their two moments
  Floats outputs{}, deltas{};      // [batch, width]: H and dH
};

// What one thread owns.
struct Part {
  std::vector<Panel> panels;
  Range pixels;  // of a linear model
  Floats logits, gradients, workspace;
  Floats images;  // [batch, pixels]
};

int tiles_in(int size) { return ceil_div(size, kTile); }

class FusedSteps final : public Steps {
 public:
  FusedSteps(const StepShape& shape, const StepMemory& memory, Team& team)
      : shape_(shape), memory_(memory), team_(team) {
    const std::size_t batch = shape.batch_size;
    const int parts = parts_for(shape, team.size());
    for (int index = 0; index < parts; ++index) {
      const Range own = share(hidden_ ? first_.outputs : 0, kLineFloats, index, parts);
      const Range pixels = share(hidden_ ? 0 : first_.inputs, kLineFloats, index, parts);
      const std::size_t rows = std::max(kMostWidth, pixels.size());
      Part& part = parts_.emplace_back(
          Part{.pixels = pixels,
               .logits = zeros(batch * classes_),
               .gradients = zeros(rows * (hidden_ ? std::max(kTile, classes_) : classes_)),
               .workspace = allocate_aligned<float>(std::size_t{2} * Workspace::kFloats),
               .images = zeros(batch * pixels.size())});
      for (int n = 0, panels = ceil_div(own.size(), kMostWidth); n < panels; ++n) {
        const Range units = share(own.size(), kLineFloats, n, panels);
        Panel& panel =
            part.panels.emplace_back(Panel{{own.begin + units.begin, own.begin + units.end}});
        for (int i = 0; i < arrays_; ++i)
          panel.arrays[i] = zeros((first_.inputs + 1) * std::size_t{1} * panel.width);
        panel.outputs = zeros(batch * panel.width);
        panel.deltas = zeros(batch * panel.width);
      }
    }
  }

  static int parts_for(const StepShape& shape, int threads) {
    const Layer& first = shape.layers[0];
    const int shares =
        shape.layers.size() > 1 ? ceil_div(first.outputs, kLeastUnits) : tiles_in(first.inputs);
    // A weight's update costs about as much as 32 images do. A thread must get some microseconds.
    const double work =
        (shape.batch_size + 32.0) * first.inputs * round_up(first.outputs, kLineFloats);
    return worthwhile_parts(std::min(threads, shares), work, 2e5);
  }

  void run(std::span<const int> order, const Update* updates) override {
    const auto batch = [&](std::ptrdiff_t step) {
      const auto start = [&](std::ptrdiff_t of) {
        return order.begin() +
               std::clamp<std::ptrdiff_t>(of * shape_.batch_size, 0, std::ssize(order));
      };
      return Batch(start(step), start(step + 1));
    };
    const int parts = static_cast<int>(parts_.size());
    team_.run(parts, [&](int part) { exchange_weights(parts_[part], true); });
    const bool spare = hidden_ && parts + kListers <= team_.size();
    const int first_lister = spare ? parts : 0, listers = spare ? kListers : parts;
    // The first two rounds have no batch to learn from, and the last has none to go on to.
    for (int step = -2; step < ceil_div(std::ssize(order), shape_.batch_size); ++step) {
      const Batch now = batch(step), next = batch(step + 1);
      team_.run(parts, [&](int part) { take_loss(now, share(std::ssize(now), 8, part, parts)); });
      team_.run(first_lister + listers, [&](int part) {
        if (part < parts)
          train_part(parts_[part], now, next, now.empty() ? nullptr : updates + step);
        if (part >= first_lister)
          list_pixels(batch(step + 2), batch(step + 3), part - first_lister, listers);
      });
      std::swap(listed_now_, listed_next_);
      std::swap(listed_next_, listed_later_);
    }
    team_.run(parts, [&](int part) { exchange_weights(parts_[part], false); });
  }

 private:
  // Between the model's arrays and a part's panels.
  void exchange_weights(const Part& part, bool inwards) const {
    const ParameterArrays& p = memory_.parameters;
    const std::array model{p.values, p.first_moments, p.second_moments};
    for (const Panel& panel : part.panels) {
      for (int input = 0; input <= first_.inputs; ++input) {
        for (int i = 0; i < arrays_; ++i) {
          float* theirs = model[i] + first_.at(input, panel.units.first());
          float* ours = &panel.arrays[i][input * panel.width];
          std::copy_n(inwards ? theirs : ours, panel.units.size(), inwards ? ours : theirs);
        }
      }
    }
  }

  void take_loss(Batch batch, Range rows) const {
    if (rows.size() == 0) return;
    const std::ptrdiff_t at = rows.begin * classes_, count = rows.end * classes_ - at;
    std::fill_n(&logits_[at], count, 0.0F);
    for (const Part& part : parts_) add_to(&logits_[at], &part.logits[at], count);
    for (int i = rows.first(); i < rows.end; ++i) labels_[i] = memory_.examples.labels[batch[i]];
    softmax_rows(by_class(logits_, batch), memory_.parameters.values + last_.bias,
                 {labels_.get(), shape_.label_smoothing}, memory_.tallies, by_class(dz_, batch),
                 rows);
  }

  void list_pixels(Batch later, Batch to_fetch, int part, int parts) const {
    const auto images = [](Batch batch, std::size_t band) {
      batch = batch.last(batch.size() - std::min(batch.size(), band * kTile));
      return batch.first(std::min<std::size_t>(batch.size(), kTile));
    };
    const Range own = share(ceil_div(std::ssize(later), kTile) * tiles_, 1, part, parts);
    for (int n = own.first(); n < own.end; ++n) {
      list_tile(memory_.examples.pixels, first_.inputs, n % tiles_ * kTile,
                images(later, n / tiles_), images(to_fetch, n / tiles_), listed_later_[n]);
    }
  }

  void train_part(const Part& part, Batch now, Batch next, const Update* update) const {
    for (const Panel& panel : part.panels) train(part, panel, now, next, update);
    if (!hidden_) train_linear(part, now, next, update);
    if (&part == &parts_.back() && update != nullptr) step_last_bias(part, now, *update);
  }

  // Learns from the batch `now`, and goes forward on the `next`, in one pass over the weights.
  void train(const Part& part, const Panel& panel, Batch now, Batch next,
             const Update* update) const {
    const int units = panel.units.size(), width = panel.width;
    const auto rows_of = [=](const Floats& x, Batch batch) {
      return Matrix{x.get(), static_cast<int>(batch.size()), units, width};
    };
    const Matrix dz = by_class(dz_, now), dh = rows_of(panel.deltas, now);
    const std::ptrdiff_t w2_at = last_.at(panel.units.first(), 0);
    const Matrix w2{memory_.parameters.values + w2_at, units, classes_};
    float* const gradients = part.gradients.get();

    if (update != nullptr) {
      const Matrix h = rows_of(panel.outputs, now);
      multiply(part, {dz, transpose(w2), dh});                           // dH = dZ · W₂ᵀ
      multiply(part, {transpose(h), dz, {gradients, units, classes_}});  // dW₂ = Hᵀ · dZ
      undo_relu(h.data, dh.data, h.rows * h.stride);
      step_model(w2_at, units * classes_, gradients, *update);
    }

    const Matrix h = rows_of(panel.outputs, next);
    for (int tile = 0; tile < tiles_; ++tile) {
      const int pixels = std::min(kTile, first_.inputs + 1 - tile * kTile);
      const auto of_tile = [&](int i) {
        return i < arrays_ ? &panel.arrays[i][tile * kTile * width] : nullptr;
      };
      for (int band = 0; band < tiles_in(dh.rows); ++band) {  // dW₁ = Xᵀ · dH
        multiply_lists(listed_now_[band * tiles_ + tile].by_pixel, dh.row(band * kTile),
                       {gradients, pixels, width}, band > 0);
      }
      if (update != nullptr)
        update_range({of_tile(0), gradients, of_tile(1), of_tile(2)}, *update, {0, pixels * width});
      for (int band = 0; band < tiles_in(h.rows); ++band) {  // H = X · W₁
        multiply_lists(listed_next_[band * tiles_ + tile].by_image, of_tile(0),
                       {h.row(band * kTile), std::min(kTile, h.rows - band * kTile), width},
                       tile > 0);
      }
    }

    const Matrix z = by_class(part.logits, next);
    apply_relu(h.data, h.rows * h.stride);
    if (h.rows > 0)
      multiply(part, {h, w2, z, 1, &panel == part.panels.data() ? 0.0F : 1.0F});  // Z += H · W₂
  }

  void train_linear(const Part& part, Batch now, Batch next, const Update* update) const {
    const int pixels = part.pixels.size();
    const std::ptrdiff_t at = first_.at(part.pixels.first(), 0);
    const Matrix w{memory_.parameters.values + at, pixels, classes_};
    const Matrix dw{part.gradients.get(), pixels, classes_};
    Matrix x{part.images.get(), static_cast<int>(now.size()), pixels};
    if (update != nullptr) {
      multiply(part, {transpose(x), by_class(dz_, now), dw});  // dW = Xᵀ · dZ
      step_model(at, pixels * classes_, dw.data, *update);
    }
    if (next.empty()) return;
    x.rows = static_cast<int>(next.size());
    gather_rows(memory_.examples.pixels + part.pixels.begin, first_.inputs, next.data(), x);
    multiply(part, {x, w, by_class(part.logits, next)});  // its logits = X · W
  }

  void multiply(const Part& part, const Product& p) const {
    dense_.multiply(p, Workspace::in(part.workspace.get()));
  }

  void step_last_bias(const Part& part, Batch now, const Update& update) const {
    const Matrix dz = by_class(dz_, now);
    sum_columns(dz, part.gradients.get());
    step_model(last_.bias, classes_, part.gradients.get(), update);
  }

  // The last layer is small, so it is trained where it lies.
  void step_model(std::ptrdiff_t at, int count, const float* gradients,
                  const Update& update) const {
    const ParameterArrays& p = memory_.parameters;
    update_range({p.values + at, gradients, p.first_moments + at,
                  shape_.adamw ? p.second_moments + at : nullptr},
                 update, {0, count});
  }

  Matrix by_class(const Floats& x, Batch batch) const {
    return {x.get(), static_cast<int>(batch.size()), classes_};
  }

  StepShape shape_;
  StepMemory memory_;
  Team& team_;
  Layer first_ = shape_.layers.front(), last_ = shape_.layers.back();
  bool hidden_ = shape_.layers.size() > 1;
  int classes_ = last_.outputs, arrays_ = shape_.adamw ? 3 : 2;
  int tiles_ = hidden_ ? tiles_in(first_.inputs + 1) : 0;
  BlockKernel dense_ = dense_kernel();
  std::vector<Part> parts_;
  // [bands, tiles], where a band is kTile images of the batch.
  std::shared_ptr<ListedTile[]> listed_now_ = allocate_lists(), listed_next_ = allocate_lists(),
                                listed_later_ = allocate_lists();
  std::shared_ptr<int[]> labels_ = allocate_aligned<int>(shape_.batch_size);
  Floats logits_ = zeros(std::size_t{1} * shape_.batch_size * classes_);
  Floats dz_ = zeros(std::size_t{1} * shape_.batch_size * classes_);

  std::shared_ptr<ListedTile[]> allocate_lists() const {
    return allocate_aligned<ListedTile>(std::size_t{1} * tiles_in(shape_.batch_size) * tiles_);
  }
};

class CpuFused final : public Fused {
 public:
  explicit CpuFused(Team& team) : team_(team) {}

  std::string obstacle(const StepShape& shape) const override {
    return shape.layers.size() > 2 ? "it takes at most one hidden layer" : "";
  }

  double bytes(const StepShape& shape, int examples) const override {
    const Layer& first = shape.layers[0];
    const int batch = std::min(shape.batch_size, examples);
    const int parts = FusedSteps::parts_for(shape, team_.size());
    const double common =
        (parts + 2.0) * batch * shape.layers.back().outputs + 2.0 * parts * Workspace::kFloats;
    if (shape.layers.size() == 1)
      return sizeof(float) * (common + 1.0 * first.inputs * (batch + first.outputs));
    const double per_unit = (shape.adamw ? 3 : 2) * (first.inputs + 1.0) + 2.0 * batch;
    return sizeof(float) * (common + per_unit * round_up(first.outputs, kLineFloats)) +
           3.0 * sizeof(ListedTile) * tiles_in(batch) * tiles_in(first.inputs + 1);
  }

  std::unique_ptr<Steps> make(const StepShape& shape, const StepMemory& memory) const override {
    return std::make_unique<FusedSteps>(shape, memory, team_);
  }

 private:
  Team& team_;
};

}  // namespace
}  // namespace mnisttrain::resident

namespace mnisttrain {

std::unique_ptr<Fused> make_fused(Device& device) {
  return std::make_unique<resident::CpuFused>(*device.gemm_setup().team);
}

}  // namespace mnisttrain
