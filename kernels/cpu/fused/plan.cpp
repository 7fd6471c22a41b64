// Costs are in the time that the first layer spends on one weight for one image, which is about
// 0.016 ns on a 2 GHz Xeon.
#include "kernels/cpu/fused/plan.h"

#include <algorithm>

#include "kernels/cpu/fused/lists.h"
#include "kernels/cpu/runtime/threads.h"

namespace mnisttrain::resident {
namespace {

constexpr double kUpdateCost = 32;    // of a weight in the optimizer
constexpr double kMoveCost = 32;      // of a float, from one core's cache to another's
constexpr double kLeastCost = 1e5;    // for a thread: about as long as it takes to join in
constexpr double kLayerCost = 1e6;    // of the further jobs that a layer takes in a layered step
constexpr double kLayeredWork = 1.1;  // against ours, on one thread
constexpr int kLeastUnits = 32;  // for a thread; with fewer, reading the lists outweighs using them

double weights_of(const Layer& layer) {
  return 1.0 * layer.inputs * round_up(layer.outputs, kLineFloats);
}

// What the owners of a layer's inputs do in a step. That includes the layer below, if it is the
// first, which has two products where the others have three, and far more zeros.
double work_of(const StepShape& shape, int layer) {
  const double batch = shape.batch_size;
  const double first = layer > 1 ? 0 : weights_of(shape.layers[0]) * (batch + kUpdateCost);
  return first + (layer > 0 ? weights_of(shape.layers[layer]) * (3 * batch + kUpdateCost) : 0);
}

}  // namespace

int parts_for(const StepShape& shape, int layer, int threads) {
  const int least_inputs = layer == 0 ? kTile : layer == 1 ? kLeastUnits : kLineFloats;
  const int shares = ceil_div(shape.layers[layer].inputs, least_inputs);
  return worthwhile_parts(std::min(threads, shares), work_of(shape, layer), kLeastCost);
}

// A layered step moves the weights between cores, and can occupy them all. Ours moves each part of
// a layer's outputs there and back, and dY too, which costs more on many threads at large batches.
bool layered_is_faster(const StepShape& shape, int threads) {
  const auto elsewhere = [](int parts) { return 1 - 1.0 / parts; };
  double fused = 0, layered = 0;
  for (const Layer& layer : shape.layers)
    layered += elsewhere(threads) * (kMoveCost * weights_of(layer) + kLayerCost);
  for (int layer = first_by_rows(shape); layer < std::ssize(shape.layers); ++layer) {
    const int parts = parts_for(shape, layer, threads);
    const double outputs = 1.0 * shape.batch_size * shape.layers[layer].outputs;
    const int lines = ceil_div(shape.layers[layer].inputs, kLineFloats);
    const double largest_share = 1.0 * ceil_div(lines, parts) / lines;
    fused += work_of(shape, layer) * largest_share + elsewhere(parts) * kMoveCost * 3 * outputs;
    layered += kLayeredWork * work_of(shape, layer) / threads;
  }
  return layered < fused;
}

}  // namespace mnisttrain::resident
