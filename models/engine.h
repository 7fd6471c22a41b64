// Runs steps of an epoch on a backend, with everything they need resident on its device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "models/network.h"
#include "support/arithmetic.h"

namespace mnisttrain {

class Engine {
 public:
  // Refuses a model that does not fit in memory, before allocating it. `data` and `backend` must
  // outlive the engine. Load a state before the first epoch.
  Engine(const Architecture& architecture, const Dataset& data, int batch_size, bool adamw,
         Backend& backend);
  Engine(const Engine&) = delete;  // its steps point into it
  Engine& operator=(const Engine&) = delete;

  int steps_per_epoch() const { return ceil_div(train_size_, batch_size_); }
  Network& network() { return network_; }
  Steps& steps() { return *steps_; }

  // Of one step, as the warm-up saw it; 0 on a CPU, which needs none.
  double warm_up_seconds() const { return warm_up_seconds_; }

  // Takes the epoch's order of examples and each step's coefficients, and clears the tallies.
  void begin_epoch(std::span<const int> order, std::span<const Update> updates);

  // Queues steps [first, first + count) of the epoch. It neither allocates nor waits.
  void run_steps(int first, int count);

  // On the test set. `progress` hears what fraction is queued, and may throw.
  Tally evaluate(const std::function<void(double)>& progress);

 private:
  struct Resident {
    std::shared_ptr<const void> pixels, labels;
    Examples examples() const;
  };

  Resident make_resident(const Split& split) const;
  void warm_up();

  Device& device_;
  int train_size_, test_size_, batch_size_, test_batch_size_;
  Network network_;
  Resident train_, test_;
  Buffer<int> order_, test_order_;
  Buffer<Update> updates_;
  std::unique_ptr<Steps> steps_;
  Plan full_test_, short_test_;
  double warm_up_seconds_ = 0;
};

}  // namespace mnisttrain
