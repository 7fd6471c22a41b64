// Costs are in the time that the first layer spends on one weight for one image, which is about
// 0.016 ns on a 2 GHz Xeon.
#include "kernels/cpu/fused/plan.h"

#include "kernels/cpu/fused/lists.h"

namespace mnisttrain::resident {
namespace {

constexpr double kUpdateCost = 32;    // of a weight in the optimizer
constexpr double kMoveCost = 32;      // of a float, from one core's cache to another's
constexpr double kLeastCost = 1e5;    // for a thread: about as long as it takes to join in
constexpr double kJobCost = 2.5e5;    // of starting all threads, and waiting for the last
constexpr double kLayerCost = 1e6;    // of the further jobs that a layer takes in a layered step
constexpr double kLayeredWork = 1.1;  // against that of a layer that goes by rows, on one thread
constexpr int kLeastUnits = 32;  // for a thread; with fewer, reading the lists outweighs using them
constexpr int kLeastSpare = 2;   // threads that help; one would hold the others up
constexpr int kMostSpare = 4;    // since more gain nothing

// The share of a matrix that a thread finds in the caches of other cores.
double elsewhere(int parts) { return 1 - 1.0 / parts; }

double weights_of(const Layer& layer) {
  return 1.0 * layer.inputs * round_up(layer.outputs, kLineFloats);
}

// A first hidden layer has two products where the others have three, and far more zeros.
double work_of(const StepShape& shape, int l) {
  return weights_of(shape.layers[l]) * ((l > 0 ? 3.0 : 1.0) * shape.batch_size + kUpdateCost);
}

// The threads for the first layer's units, or for a linear model's pixels.
int bottom_parts(const StepShape& shape, int threads) {
  const Layer& layer = shape.layers[0];
  const bool linear = shape.layers.size() == 1;
  const int shares = linear ? ceil_div(layer.inputs, kTile) : ceil_div(layer.outputs, kLeastUnits);
  const double work = work_of(shape, 0) + (linear ? 0 : work_of(shape, 1));
  return worthwhile_parts(std::min(threads, shares), work, kLeastCost);
}

Plan plan_with(const StepShape& shape, int threads, int first_by_images) {
  const int layers = static_cast<int>(shape.layers.size()), owners = bottom_parts(shape, threads);
  Plan plan{.bottom = layers > 1 ? 1 : 0, .first_by_images = first_by_images};
  plan.parts.resize(layers);
  plan.parts[plan.bottom] = owners;
  for (int l = 2; l < first_by_images; ++l) {
    const int most = std::min(threads, ceil_div(shape.layers[l].inputs, kLineFloats));
    plan.parts[l] = worthwhile_parts(most, work_of(shape, l), kLeastCost);
  }
  const int spare = threads - owners < kLeastSpare ? 0 : std::min(threads - owners, kMostSpare);
  const Range helpers = spare > 0 ? Range{owners, owners + spare} : Range{0, owners};
  if (layers > 1) plan.listers = helpers;
  plan.image_parts = plan.parts[std::max(first_by_images - 1, plan.bottom)];
  if (first_by_images == layers) return plan;

  double work = 0;
  for (int l = first_by_images; l < layers; ++l) work += work_of(shape, l);
  // The threads also share the fetching of all parts of their images' sums.
  const double sums =
      1.0 * shape.batch_size * shape.layers[first_by_images].inputs * plan.image_parts;
  plan.image_parts = worthwhile_parts(std::min(threads, ceil_div(shape.batch_size, kLeastImages)),
                                      work + kMoveCost * sums, kLeastCost);
  // dW is one of a layer's three products.
  const bool helpers_keep_up = work / 3 / helpers.size() <= work_of(shape, 0) / owners;
  plan.learners = helpers_keep_up ? helpers : Range{0, threads};
  return plan;
}

// By rows, each part of a layer's outputs travels there and back, and so does dY. By images, the
// weights travel to every thread, and X and dY to those that train them.
double cost_of(const StepShape& shape, const Plan& plan) {
  const double batch = shape.batch_size;
  double cost = 0;
  for (int l = 0; l < std::ssize(shape.layers); ++l) {
    const Layer& layer = shape.layers[l];
    if (l >= plan.first_by_images) {
      const int parts = plan.image_parts, crossings = l == plan.bottom ? 3 : 1;  // X, and its dX
      const int learners = std::min(parts, ceil_div(layer.inputs, kLineFloats));
      const double moved =
          weights_of(layer) + batch * (layer.outputs + 1.0 * crossings * layer.inputs / parts);
      cost += kLayeredWork * work_of(shape, l) * (2.0 / parts + 1.0 / learners) / 3 +
              elsewhere(parts) * kMoveCost * moved;
      continue;
    }
    const int parts = plan.parts[std::max(l, plan.bottom)];
    const int lines = ceil_div(l < plan.bottom ? layer.outputs : layer.inputs, kLineFloats);
    cost += work_of(shape, l) * ceil_div(lines, parts) / lines;
    if (l >= plan.bottom) cost += elsewhere(parts) * kMoveCost * 3 * batch * layer.outputs;
    if (l > plan.bottom) cost += elsewhere(std::max(parts, plan.bottom_parts())) * 2 * kJobCost;
  }
  return cost;
}

}  // namespace

Plan plan_for(const StepShape& shape, int threads) {
  Plan best = plan_with(shape, threads, static_cast<int>(shape.layers.size()));
  for (int first_by_images = best.first_by_images - 1; first_by_images >= 1; --first_by_images) {
    Plan plan = plan_with(shape, threads, first_by_images);
    if (cost_of(shape, plan) < cost_of(shape, best)) best = std::move(plan);
  }
  return best;
}

// A layered step moves the weights between cores, and about half of each X and dY, but it can
// occupy them all.
bool layered_is_faster(const StepShape& shape, int threads) {
  double layered = 0;
  for (int l = 0; l < std::ssize(shape.layers); ++l) {
    const Layer& layer = shape.layers[l];
    const double moved =
        weights_of(layer) + 0.5 * shape.batch_size * (layer.inputs + layer.outputs);
    layered += elsewhere(threads) * (kMoveCost * moved + kLayerCost) +
               kLayeredWork * work_of(shape, l) / threads;
  }
  return layered < cost_of(shape, plan_for(shape, threads));
}

}  // namespace mnisttrain::resident
