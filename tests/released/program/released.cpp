// Trains through the paths, classes and names of version 0.1.0. Never adapt it to newer ones.
#include "data/synthetic.h"
#include "kernels/check_fusion.h"
#include "models/backend_choice.h"
#include "models/events.h"
#include "models/layered_steps.h"
#include "models/weight_images.h"
#include "src/train_output.h"

using namespace mnisttrain;

namespace {

int steps_run = 0;

class Idle final : public Steps {
  void run(std::span<const int> /*order*/, const Update* /*updates*/) override { ++steps_run; }
};

constexpr Fusion kIdle{
    [](const StepShape& shape) -> std::string { return shape.layers.size() > 1 ? "too deep" : ""; },
    [](const StepShape&, const StepMemory&, Device&) -> std::unique_ptr<Steps> {
      return std::make_unique<Idle>();
    }};

}  // namespace

int main() try {
  Registry registry = builtin_backends();
  registry.entries.push_back(
      {"idle", DeviceKind::kCpu, registry.find("blocked").make, "an idea", {}, &kIdle});
  const Dataset data = synthetic_digits(600, 100);
  Settings settings;
  settings.gemm = "blocked";
  settings.hidden = {32};
  settings.batch_size = 16;
  Backend backend = open_backend(registry, settings);
  Trainer trainer(settings, data, backend);
  Terminal terminal;
  TrainOutput output(settings, terminal);
  const Json start = start_event(settings, data, backend);
  output.start(start, trainer.architecture());
  std::vector<EpochResult> epochs;
  while (!trainer.finished()) output.epoch(epochs.emplace_back(trainer.train_epoch()));
  output.summary(summary_event(start, epochs, 0, 0), epochs, trainer);

  const Image picture = draw_heat_map(trainer.state().model.weights(1));
  Network network(trainer.architecture(), 1, false, backend);
  const Plan plan = network.forward({}, 1);
  const Operation& gather = plan.front();

  const bool too_deep = find_obstacle(kIdle, settings, data) == "too deep";
  settings.model = "linear";
  Backend idle = registry.open("idle", {});
  Trainer(settings, data, idle).train_epoch();
  const bool fused =
      steps_run > 0 && check_fusion(*idle.fusion, *idle.device, {{{4, 2}, 3}}).failed == 1;
  return epochs.back().train_accuracy > 0.5 && picture.width() > 0 && gather.layer == 0 &&
                 too_deep && fused && registry.find("cuda_fused").fusion == &kCudaFusion
             ? 0
             : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
