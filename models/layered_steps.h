// Training steps as the network's list of GEMMs and operations: recorded, replayed and timed.
#pragma once

#include <functional>
#include <vector>

#include "kernels/steps.h"
#include "models/network.h"

namespace mnisttrain {

class LayeredSteps final : public Steps {
 public:
  // For epochs of `epoch_size` of these examples. On a GPU it runs steps to warm up, so load the
  // network's state afterwards.
  LayeredSteps(Network& network, Device& device, Examples examples, int epoch_size,
               const StepShape& shape);
  LayeredSteps(const LayeredSteps&) = delete;  // the recorded work points into it
  LayeredSteps& operator=(const LayeredSteps&) = delete;

  void run(std::span<const int> order, const Update* updates) override;
  void restart_timing() override;

  // A CPU times the GEMMs as they run. Timers between a GPU's kernels would slow them, so it runs
  // the step's GEMMs again, alone, into scratch memory.
  std::optional<double> gemm_seconds() override;

  // A kernel repeated alone runs faster than between others, so a GPU times ever longer beginnings
  // of the step and takes differences. It then restores the model.
  std::vector<OperationTime> profile() override;

 private:
  struct Recording {
    int steps;
    Work replay;
  };
  using Selection = std::function<bool(std::size_t operation)>;

  Recording record(const Plan& plan, int steps);
  void run_plan(const Plan& plan, int slot);
  std::function<double()> make_timer(const Selection& selected);

  Network& network_;
  Device& device_;
  std::size_t batch_size_;

  // A recording's arguments are frozen, so it reads its batches from this window, which is filled
  // from the epoch's order and coefficients before each replay.
  Buffer<int> window_order_;
  Buffer<Update> window_updates_;

  Plan full_step_, short_step_;
  std::vector<Recording> recordings_;  // of full steps, longest first
  Recording short_recording_;
  double step_seconds_ = 0;  // on a GPU, as the warm-up saw it

  // Since restart_timing.
  int full_steps_run_ = 0, short_steps_run_ = 0;
  double busy_seconds_ = 0;
  std::vector<double> sampled_seconds_;  // for each operation, on a CPU
  int sample_period_ = 0, steps_until_sample_ = 0;
  std::function<double()> gemm_timer_;
};

}  // namespace mnisttrain
