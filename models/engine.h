// Runs steps of an epoch on a backend, with everything they need resident on its device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "models/network.h"

namespace mnisttrain {

// What one operation of the step took over a run of steps.
struct OperationTime {
  std::string name;
  int layer;
  std::optional<Shape> shape;  // of a GEMM, on a full batch
  double seconds, flops;
};

class Engine {
 public:
  // Refuses a model that does not fit in memory, before allocating it. `data` and `backend` must
  // outlive the engine. Load a state before the first epoch.
  Engine(const Architecture& architecture, const Dataset& data, int batch_size, bool adamw,
         Backend& backend);
  Engine(const Engine&) = delete;  // the recorded work points into it
  Engine& operator=(const Engine&) = delete;

  int steps_per_epoch() const { return full_steps_ + (short_step_.empty() ? 0 : 1); }
  Network& network() { return network_; }

  // Of one step, as the warm-up saw it; 0 on a CPU, which needs none.
  double warm_up_seconds() const { return warm_up_seconds_; }

  // Takes the epoch's order of examples and each step's coefficients, and clears the tallies.
  void begin_epoch(std::span<const int> order, std::span<const Update> updates);

  // Queues steps [first, first + count) of the epoch. It neither allocates nor waits.
  void run_steps(int first, int count);

  // The GEMMs' part of the steps since begin_epoch. A CPU times them as they run. Timers between a
  // GPU's kernels would slow them, so it runs the step's GEMMs again, alone, into scratch memory.
  double gemm_seconds();

  // The same for each operation. A kernel repeated alone runs faster than between others, so a GPU
  // times ever longer beginnings of the step and takes differences. It then restores the model.
  std::vector<OperationTime> profile();

  // On the test set. `progress` hears what fraction is queued, and may throw.
  Tally evaluate(const std::function<void(double)>& progress);

 private:
  struct Resident {
    std::shared_ptr<const void> pixels, labels;
    Examples examples() const;
  };
  struct Recording {
    int steps;
    Work replay;
  };
  using Selection = std::function<bool(std::size_t operation)>;

  Resident make_resident(const Split& split) const;
  void warm_up();
  Recording record(const Plan& plan, int steps);
  void run_plan(const Plan& plan, int slot);
  void replay(const Recording& recording, int first);
  std::function<double()> make_timer(const Selection& selected);

  Device& device_;
  int train_size_, test_size_, batch_size_, full_steps_, test_batch_size_;
  Network network_;
  Resident train_, test_;
  Buffer<int> order_, test_order_;
  Buffer<Update> updates_;

  // A recording's arguments are frozen, so it reads its batches from this window, which is filled
  // from the epoch's order and coefficients before each replay.
  Buffer<int> window_order_;
  Buffer<Update> window_updates_;

  Plan full_step_, short_step_, full_test_, short_test_;
  std::vector<Recording> recordings_;  // of full steps, longest first
  Recording short_recording_;
  double warm_up_seconds_ = 0;

  // Since begin_epoch.
  int full_steps_run_ = 0, short_steps_run_ = 0;
  double busy_seconds_ = 0;
  std::vector<double> sampled_seconds_;  // for each operation, on a CPU
  int sample_period_ = 0, steps_until_sample_ = 0;
  std::function<double()> gemm_timer_;
};

}  // namespace mnisttrain
