#include "kernels/cuda/fused/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "support/arithmetic.h"

namespace mnisttrain::fused {
namespace {

using Plans = std::vector<Plan>;

void share_out(Plan& p, int blocks, int members, bool top) {
  const int slabs = ceil_div(p.first.inputs + 1, kSlab);
  p.own_slabs = ceil_div(slabs, std::min(blocks, members));
  p.members = ceil_div(slabs, p.own_slabs);
  p.slabs = p.members * p.own_slabs;

  p.bands = static_cast<int>(std::bit_ceil(static_cast<unsigned>(ceil_div(p.last.outputs, kBand))));
  const int groups =
      ceil_div(p.has_hidden ? p.first.outputs + (top ? 1 : 0) : p.bands * kBand, kGroup);
  p.own_groups = p.has_hidden ? ceil_div(groups, blocks / p.members) : groups;
  p.teams = ceil_div(groups, p.own_groups);
  p.blocks = p.teams * p.members;
  p.logit_parts = p.has_hidden ? p.teams : p.members;

  const double first_floats = 1.0 * p.own_groups * kGroup * p.own_slabs * kSlab;
  p.first_floats = static_cast<int>(std::min(first_floats, 1e8));  // too many, but no overflow
  p.floats = p.first_floats + (p.has_hidden && top ? p.own_groups * kGroup * p.bands * kBand : 0);
}

void lay_out(Plan& p, bool bottom, bool top, bool adamw, int available_bytes) {
  int used = 0;
  const auto reserve = [&](int floats) { return std::exchange(used, used + floats); };
  const int units = p.has_hidden ? p.own_groups * kGroup : 0;
  const int inputs = p.own_slabs * kSlab * p.rows;
  p.pixels_at = reserve(bottom ? 2 * inputs / 4 : inputs);  // two chunks of bytes, or one of floats
  p.weights_at = reserve(p.floats);
  p.logit_gradients_at = reserve(top ? p.bands * kBand * p.rows : 0);
  const int slices = bottom ? p.own_groups * kThreads * 4 : 0;  // of units, as Bottom makes them
  p.units_at = reserve(top ? units * p.rows : slices);
  p.unit_gradients_at = reserve(units * p.rows);
  for (int which = 0; which < kArrays; ++which) {
    const bool needed = (which != kSums || p.chunks > 1) && (which != kSecondMoments || adamw);
    p.arrays_at[which] =
        needed && 4 * (used + p.floats) <= available_bytes ? reserve(p.floats) : -1;
    if (needed && p.arrays_at[which] < 0) ++p.overflowing;
  }
  p.shared_bytes = 4 * used;
}

// The upper layer's blocks and mailboxes follow the lower one's.
void link(Plan& lower, Plan& upper) {
  Link& between = lower.above;
  between.groups = ceil_div(lower.first.outputs, kGroup);
  between.unit_parts = lower.members;
  between.gradient_parts = upper.teams;
  const int part_floats = between.groups * kGroup * lower.rows;
  between.gradients_at = between.units_at + between.unit_parts * part_floats;
  upper.below = between;
  upper.above.units_at = between.gradients_at + between.gradient_parts * part_floats;
  upper.first_block = lower.first_block + lower.blocks;
  upper.overflow_at = lower.overflow_at + kArrays * lower.blocks * lower.floats;
}

// What the planner is free to choose. The blocks and the members are upper limits.
struct Choice {
  int rows;
  int first_blocks, first_members;
  int inner_blocks = 0, inner_members = 0;  // the blocks of all further hidden layers together
};

// The further hidden layers get a block each, and divide the rest by their numbers of weights.
int share_of(int blocks, std::span<const Layer> layers) {
  double all = 0;
  for (const Layer& layer : layers) all += 1.0 * layer.inputs * layer.outputs;
  const double spare = std::max<double>(blocks - static_cast<double>(layers.size()), 0);
  return 1 + static_cast<int>(spare * (1.0 * layers[0].inputs * layers[0].outputs / all));
}

// Returns none if they do not fit.
Plans plans_with(Choice choice, const StepShape& shape, const Gpu& gpu) {
  const std::span layers(shape.layers.data(), std::max<std::size_t>(shape.layers.size() - 1, 1));
  Plans plans;
  for (std::size_t l = 0; l < layers.size(); ++l) {
    Plan plan{shape.layers.size() > 1,
              layers[l],
              shape.layers.back(),
              shape.batch_size,
              shape.label_smoothing,
              choice.rows,
              ceil_div(shape.batch_size, choice.rows)};
    const bool top = l + 1 == layers.size();
    if (l == 0) {
      share_out(plan, choice.first_blocks, choice.first_members, top);
      choice.inner_blocks = std::min(choice.inner_blocks, gpu.multiprocessors - plan.blocks);
    } else {
      share_out(plan, share_of(choice.inner_blocks, layers.subspan(l)), choice.inner_members, top);
      choice.inner_blocks -= plan.blocks;
    }
    lay_out(plan, l == 0, top, shape.adamw, gpu.shared_bytes);
    if (plan.shared_bytes > gpu.shared_bytes || choice.inner_blocks < 0) return {};
    if (l > 0) link(plans.back(), plan);
    plans.push_back(plan);
  }
  return plans;
}

// Each chunk costs two trips through global memory, so chunks are as large as batch and room allow.
Plans shallow_plans(const StepShape& shape, const Gpu& gpu) {
  // With more blocks, adding up their parts of the logits would cost more than they save.
  constexpr int kLinearTeam = 32;
  const int members = shape.layers.size() > 1 ? kMlpTeam : kLinearTeam;
  Plans best;
  for (const int rows : kChunkRows) {
    const Plans plans = plans_with({rows, gpu.multiprocessors, members}, shape, gpu);
    if (!plans.empty() && (best.empty() || plans[0].chunks < best[0].chunks)) best = plans;
  }
  return best;
}

// More members leave each block fewer inputs, but give the layer above more parts to add up. More
// teams do the same for the outputs and the layer below. So it tries many mixtures.
Plans deep_plans(const StepShape& shape, const Gpu& gpu) {
  Plans best;
  const auto consider = [&](const Choice& choice) {
    const Plans plans = plans_with(choice, shape, gpu);
    if (plans.empty()) return;
    if (best.empty() || estimated_microseconds(plans) < estimated_microseconds(best)) best = plans;
  };
  const int all = gpu.multiprocessors;
  for (const int rows : kChunkRows) {
    for (int eighths = 1; eighths < 8; ++eighths) {
      for (const int first_members : {1, 2, 3, 4, 5}) {
        for (const int inner_members : {1, 2, 3, 4, 5, 6, 8}) {
          for (const int inner_blocks : {all / 4, all})
            consider(
                {rows, ceil_div(all * eighths, 8), first_members, inner_blocks, inner_members});
        }
      }
    }
  }
  return best;
}

// What one layer adds to the time of a chunk. The factors were fitted to 1,100 plans on an H100,
// whose times they give to about 5%.
double layer_microseconds(const Plan& p, bool bottom, bool top) {
  const int pairs = p.rows / 16;
  double time = 0;
  if (bottom) {  // its two products and its step; the other layers' steps are hidden behind them
    time += p.own_groups * p.own_slabs * (0.041 + 0.0065 * pairs);
  } else {  // two messages, the parts that it adds up, and two products
    time += 1.15 + p.own_slabs * (0.073 + 0.017 * p.below.unit_parts * pairs);
    time += 0.016 * ceil_div(p.own_groups, 2) * p.own_slabs * pairs;
  }
  if (!top) {  // a warp's trips for the gradients
    const int slots = ceil_div(p.own_groups * pairs, kWarps) * p.above.gradient_parts;
    return time + 0.68 * ceil_div(slots, kGradientsAtOnce);
  }
  if (!p.has_hidden) return time;
  if (bottom) return time + 0.81 * p.own_groups;  // the team's messages, one after another
  return p.members > 1 ? time + 0.96 + 0.011 * p.own_groups * p.members * pairs : time;
}

// The limits that are the same on every GPU.
std::string fixed_limit(const StepShape& shape) {
  if (const std::size_t hidden = shape.layers.size() - 1; hidden > kMaxHidden)
    return fmt::format("it takes at most {} hidden layers, not {}", kMaxHidden, hidden);
  if (const int classes = shape.layers.back().outputs; classes > kMaxClasses)
    return fmt::format("it takes at most {} classes, not {}", kMaxClasses, classes);
  const int inputs = shape.layers[0].inputs;
  const int largest = std::min(kMaxChunksALaunch * kChunkRows[0], (1 << 30) / (inputs + kSlab));
  if (shape.batch_size > largest)
    return fmt::format("it takes batches of at most {}, not {}", largest, shape.batch_size);
  return "";
}

}  // namespace

std::string find_obstacle(const StepShape& shape, const Gpu& gpu) {
  if (std::string limit = fixed_limit(shape); !limit.empty()) return limit;
  if (!make_plans(shape, gpu).empty()) return "";
  if (shape.layers.size() > 2) {
    return fmt::format("its layers do not fit the shared memory of {} multiprocessors, {} KiB each",
                       gpu.multiprocessors, gpu.shared_bytes / 1024);
  }
  const int inputs = shape.layers[0].inputs;
  StepShape narrower = shape;
  for (int width = shape.layers[0].outputs; shape.layers.size() == 2 && width > 0; --width) {
    narrower.layers[0].outputs = narrower.layers[1].inputs = width;
    if (!make_plans(narrower, gpu).empty()) {
      return fmt::format("with {} inputs, this GPU's shared memory holds at most {} hidden units",
                         inputs, width);
    }
  }
  return fmt::format("{} inputs do not fit a multiprocessor's {} KiB of shared memory", inputs,
                     gpu.shared_bytes / 1024);
}

Plans make_plans(const StepShape& shape, const Gpu& gpu) {
  if (!fixed_limit(shape).empty()) return {};
  return shape.layers.size() > 2 ? deep_plans(shape, gpu) : shallow_plans(shape, gpu);
}

Plan make_plan(const StepShape& shape, const Gpu& gpu) { return make_plans(shape, gpu).at(0); }

double estimated_microseconds(const Plans& plans) {
  double chain = 2.5;  // the loss, and its two messages
  double overflow = 0;
  for (const Plan& p : plans) {
    chain += layer_microseconds(p, &p == &plans.front(), &p == &plans.back());
    // A block whose optimizer works in global memory can take longer than the whole chain.
    overflow = std::max(overflow, 0.075 * p.overflowing * p.own_groups * p.own_slabs);
  }
  return plans[0].chunks * std::max(chain, overflow);
}

}  // namespace mnisttrain::fused
