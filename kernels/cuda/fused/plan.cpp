#include "kernels/cuda/fused/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "support/arithmetic.h"

namespace mnisttrain::fused {
namespace {

void share_out(Plan& p, int multiprocessors) {
  // With more blocks, adding up their parts of the logits would cost more than they save.
  constexpr int kLinearTeam = 32;
  const int slabs = ceil_div(p.first.inputs + 1, kSlab);
  p.own_slabs = ceil_div(slabs, std::min(multiprocessors, p.has_hidden ? kMlpTeam : kLinearTeam));
  p.members = ceil_div(slabs, p.own_slabs);
  p.slabs = p.members * p.own_slabs;

  p.bands = static_cast<int>(std::bit_ceil(static_cast<unsigned>(ceil_div(p.last.outputs, kBand))));
  const int groups = (p.has_hidden ? p.first.outputs + kGroup : p.bands * kBand) / kGroup;
  p.own_groups = p.has_hidden ? ceil_div(groups, multiprocessors / p.members) : groups;
  p.teams = ceil_div(groups, p.own_groups);
  p.blocks = p.teams * p.members;
  p.logit_parts = p.has_hidden ? p.teams : p.members;

  const double first_floats = 1.0 * p.own_groups * kGroup * p.own_slabs * kSlab;
  p.first_floats = static_cast<int>(std::min(first_floats, 1e8));  // too many, but no overflow
  p.floats = p.first_floats + (p.has_hidden ? p.own_groups * kGroup * p.bands * kBand : 0);
}

void lay_out(Plan& p, bool adamw, int available_bytes) {
  int used = 0;
  const auto reserve = [&](int floats) { return std::exchange(used, used + floats); };
  const int units = p.has_hidden ? p.own_groups * kGroup : 0;
  p.pixels_at = reserve(2 * p.own_slabs * p.rows * kSlab / 4);
  p.weights_at = reserve(p.floats);
  p.logit_gradients_at = reserve(p.bands * kBand * p.rows);
  p.units_at = reserve(units * p.rows);
  p.unit_gradients_at = reserve(units * p.rows);
  for (int which = 0; which < kArrays; ++which) {
    const bool needed = (which != kSums || p.chunks > 1) && (which != kSecondMoments || adamw);
    p.arrays_at[which] =
        needed && 4 * (used + p.floats) <= available_bytes ? reserve(p.floats) : -1;
  }
  p.shared_bytes = 4 * used;
}

Plan plan_with(int rows, const StepShape& shape, const Gpu& gpu) {
  Plan plan{shape.layers.size() == 2,
            shape.layers.front(),
            shape.layers.back(),
            shape.batch_size,
            shape.label_smoothing,
            rows,
            ceil_div(shape.batch_size, rows)};
  share_out(plan, gpu.multiprocessors);
  lay_out(plan, shape.adamw, gpu.shared_bytes);
  return plan;
}

}  // namespace

std::string find_obstacle(const StepShape& shape, const Gpu& gpu) {
  if (shape.layers.size() > 2)
    return fmt::format("it takes at most one hidden layer, not {}", shape.layers.size() - 1);
  if (const int classes = shape.layers.back().outputs; classes > kMaxClasses)
    return fmt::format("it takes at most {} classes, not {}", kMaxClasses, classes);
  const int inputs = shape.layers[0].inputs;
  const int largest = std::min(kMaxChunksALaunch * kChunkRows[0], (1 << 30) / (inputs + kSlab));
  if (shape.batch_size > largest)
    return fmt::format("it takes batches of at most {}, not {}", largest, shape.batch_size);

  const auto fits = [&](const StepShape& s) {
    return plan_with(kChunkRows[0], s, gpu).shared_bytes <= gpu.shared_bytes;
  };
  if (fits(shape)) return "";
  StepShape narrower = shape;
  for (int width = shape.layers[0].outputs; shape.layers.size() == 2 && width > 0; --width) {
    narrower.layers[0].outputs = narrower.layers[1].inputs = width;
    if (fits(narrower)) {
      return fmt::format("with {} inputs, this GPU's shared memory holds at most {} hidden units",
                         inputs, width);
    }
  }
  return fmt::format("{} inputs do not fit a multiprocessor's {} KiB of shared memory", inputs,
                     gpu.shared_bytes / 1024);
}

// Each chunk costs two trips through global memory, so chunks are as large as batch and room allow.
Plan make_plan(const StepShape& shape, const Gpu& gpu) {
  Plan best = plan_with(kChunkRows[0], shape, gpu);
  for (const int rows : kChunkRows) {
    const Plan plan = plan_with(rows, shape, gpu);
    if (plan.chunks < best.chunks && plan.shared_bytes <= gpu.shared_bytes) best = plan;
  }
  return best;
}

}  // namespace mnisttrain::fused
