// Finds where the time of layered steps goes, without slowing them down.
#pragma once

#include <functional>
#include <memory>

#include "models/network.h"

namespace mnisttrain {

// The two passes of an epoch, and how often each has run since the timing was restarted.
struct StepPasses {
  Pass full, last;  // the last is empty if the batch size divides the epoch
  int full_runs = 0, last_runs = 0;
  double host_seconds = 0;  // that running or queueing them took
};

class StepTimer {
 public:
  using Selection = std::function<bool(std::size_t call)>;

  virtual ~StepTimer() = default;

  // Makes the calls of one step.
  virtual void run(const Pass& pass, int slot) = 0;
  virtual void restart() {}

  // A function that says how long the selected calls took in the runs that have been counted.
  virtual std::function<double()> measure(const Selection& selected) = 0;
};

// `passes` must outlive the timer. On a GPU it runs them, to warm up.
std::unique_ptr<StepTimer> make_step_timer(Device& device, const StepPasses& passes);

}  // namespace mnisttrain
