#include "models/training/step_timer.h"

#include <algorithm>
#include <numeric>

#include "support/timing.h"

namespace mnisttrain {
namespace {

// A CPU reads the clock between the calls of some steps, and shares the total time out likewise.
class SamplingTimer final : public StepTimer {
 public:
  explicit SamplingTimer(const StepPasses& passes) : passes_(passes), seconds_(passes.full.size()) {
    double flops = 0;
    for (const Call& call : passes.full) flops += call.shape ? call.shape->flops() : 0;
    // A megaflop between two readings of the clock keeps their cost well under 1%.
    period_ =
        1 + static_cast<int>(std::min(63.0, 1e6 * static_cast<double>(seconds_.size()) / flops));
  }

  void run(const Pass& pass, int slot) override {
    if (--steps_until_sample_ > 0) {
      for (const Call& call : pass) call.run(slot);
      return;
    }
    steps_until_sample_ = period_;
    Stopwatch stopwatch;
    for (std::size_t i = 0; i < pass.size(); ++i) {
      pass[i].run(slot);
      seconds_[i] += stopwatch.lap();
    }
  }

  void restart() override {
    steps_until_sample_ = 0;
    std::ranges::fill(seconds_, 0);
  }

  std::function<double()> measure(const Selection& selected) override {
    return [this, selected] {
      double part = 0;
      for (std::size_t i = 0; i < seconds_.size(); ++i) part += selected(i) ? seconds_[i] : 0;
      return passes_.host_seconds * part / std::accumulate(seconds_.begin(), seconds_.end(), 0.0);
    };
  }

 private:
  const StepPasses& passes_;
  std::vector<double> seconds_;  // of each call, in the sampled steps
  int period_, steps_until_sample_ = 0;
};

// Timers between a GPU's kernels would slow them, so it runs the selected calls again, alone.
class ReplayingTimer final : public StepTimer {
 public:
  ReplayingTimer(Device& device, const StepPasses& passes) : device_(device), passes_(passes) {
    // A GPU loads each kernel when it is first launched, which must not be while it is recording.
    run(passes.full, 0);
    run(passes.last, 0);
    // Enough repeats to dwarf the timer's own few microseconds.
    const double step_seconds = device.seconds([&] { run(passes.full, 0); });
    repeats_ = static_cast<int>(std::clamp(2e-3 / step_seconds, 1.0, 48.0));
  }

  void run(const Pass& pass, int slot) override {
    for (const Call& call : pass) {
      const Phase phase(device_, call.name);
      device_.queue([&] { call.run(slot); }, call.beside);
    }
  }

  std::function<double()> measure(const Selection& selected) override {
    const auto record = [&](const Pass& pass) {
      return pass.empty() ? Work() : device_.record([this, &pass, selected] {
        for (std::size_t i = 0; i < repeats_ * pass.size(); ++i) {
          if (selected(i % pass.size())) pass[i % pass.size()].run(0);
        }
      });
    };
    return [this, full = record(passes_.full), last = record(passes_.last)] {
      return seconds(full, passes_.full_runs) + seconds(last, passes_.last_runs);
    };
  }

 private:
  double seconds(const Work& work, int runs) {
    if (runs == 0) return 0;
    work();  // keeps the GPU busy while the timed launch is queued
    return device_.seconds(work) / repeats_ * runs;
  }

  Device& device_;
  const StepPasses& passes_;
  int repeats_;
};

}  // namespace

std::unique_ptr<StepTimer> make_step_timer(Device& device, const StepPasses& passes) {
  if (device.kind() == DeviceKind::kCpu) return std::make_unique<SamplingTimer>(passes);
  return std::make_unique<ReplayingTimer>(device, passes);
}

}  // namespace mnisttrain
