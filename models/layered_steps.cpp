#include "models/layered_steps.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/timing.h"

namespace mnisttrain {
namespace {

// Steps a recording. Each replay costs a few microseconds, and each recorded step set-up time.
constexpr int kLongestRecording = 64;

}  // namespace

LayeredSteps::LayeredSteps(Network& network, Device& device, Examples examples, int epoch_size,
                           const StepShape& shape)
    : network_(network),
      device_(device),
      batch_size_(shape.batch_size),
      window_order_(device,
                    std::min(kLongestRecording, epoch_size / shape.batch_size) * batch_size_),
      window_updates_(device, kLongestRecording) {
  const int batch_size = shape.batch_size;
  const Feed feed{examples, window_order_.data(), batch_size, window_updates_.data(),
                  shape.label_smoothing};
  full_step_ = network.training_step(feed, batch_size);
  if (const int rows = epoch_size % batch_size) short_step_ = network.training_step(feed, rows);

  if (device_.kind() == DeviceKind::kCpu) {
    // A megaflop between two readings of the clock keeps their cost well under 1%.
    const double flops = network.architecture().training_flops_per_example() * batch_size;
    sample_period_ =
        1 + static_cast<int>(std::min(63.0, 1e6 * static_cast<double>(full_step_.size()) / flops));
    sampled_seconds_.resize(full_step_.size());
  } else {
    // A GPU loads each kernel when it is first launched, which must not be while it is recording.
    run_plan(full_step_, 0);
    run_plan(short_step_, 0);
    step_seconds_ = device_.seconds([&] { run_plan(full_step_, 0); });
  }
  for (int steps = kLongestRecording; steps >= 1; steps /= 4) {
    if (steps <= epoch_size / batch_size) recordings_.push_back(record(full_step_, steps));
  }
  if (!short_step_.empty()) short_recording_ = record(short_step_, 1);
  gemm_timer_ = make_timer([this](std::size_t i) { return full_step_[i].shape.has_value(); });
}

LayeredSteps::Recording LayeredSteps::record(const Plan& plan, int steps) {
  return {steps, device_.record([this, &plan, steps] {
            for (int slot = 0; slot < steps; ++slot) run_plan(plan, slot);
          })};
}

void LayeredSteps::run_plan(const Plan& plan, int slot) {
  if (sample_period_ == 0 || --steps_until_sample_ > 0) {
    for (const Operation& operation : plan) {
      const Phase phase(device_, operation.name);
      operation.run(slot);
    }
    return;
  }
  steps_until_sample_ = sample_period_;
  Stopwatch stopwatch;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    plan[i].run(slot);
    sampled_seconds_[i] += stopwatch.lap();
  }
}

void LayeredSteps::run(std::span<const int> order, const Update* updates) {
  const Stopwatch stopwatch;
  const auto replay = [&](const Recording& recording, std::size_t examples) {
    window_order_.upload(order.first(examples));
    window_updates_.upload({updates, static_cast<std::size_t>(recording.steps)});
    recording.replay();
    order = order.subspan(examples);
    updates += recording.steps;
    return recording.steps;
  };
  for (const Recording& recording : recordings_) {
    const std::size_t examples = recording.steps * batch_size_;
    while (order.size() >= examples) full_steps_run_ += replay(recording, examples);
  }
  if (!order.empty()) short_steps_run_ += replay(short_recording_, order.size());
  busy_seconds_ += stopwatch.seconds();
}

void LayeredSteps::restart_timing() {
  full_steps_run_ = short_steps_run_ = steps_until_sample_ = 0;
  busy_seconds_ = 0;
  std::ranges::fill(sampled_seconds_, 0);
}

// A function that says how long the selected operations took since restart_timing.
std::function<double()> LayeredSteps::make_timer(const Selection& selected) {
  if (device_.kind() == DeviceKind::kCpu) {
    return [this, selected] {
      double part = 0;
      for (std::size_t i = 0; i < full_step_.size(); ++i)
        part += selected(i) ? sampled_seconds_[i] : 0;
      return busy_seconds_ * part /
             std::accumulate(sampled_seconds_.begin(), sampled_seconds_.end(), 0.0);
    };
  }
  // Enough repeats to dwarf the timer's own few microseconds.
  const int repeats = static_cast<int>(std::clamp(2e-3 / step_seconds_, 1.0, 48.0));
  const auto record_selected = [&](const Plan& plan) {
    return device_.record([&plan, selected, repeats] {
      for (std::size_t i = 0; i < repeats * plan.size(); ++i) {
        if (selected(i % plan.size())) plan[i % plan.size()].run(0);
      }
    });
  };
  const Work full = record_selected(full_step_);
  const Work last = short_step_.empty() ? Work() : record_selected(short_step_);
  return [this, full, last, repeats] {
    const auto seconds = [&](const Work& work, int steps) {
      if (steps == 0) return 0.0;
      work();  // keeps the GPU busy while the timed launch is queued
      return device_.seconds(work) / repeats * steps;
    };
    return seconds(full, full_steps_run_) + seconds(last, short_steps_run_);
  };
}

std::optional<double> LayeredSteps::gemm_seconds() {
  const Phase phase(device_, "time the GEMMs");
  return gemm_timer_();
}

std::vector<OperationTime> LayeredSteps::profile() {
  const TrainingState before = network_.state();
  std::vector<OperationTime> times;
  double so_far = 0;
  for (std::size_t i = 0; i < full_step_.size(); ++i) {
    const Operation& operation = full_step_[i];
    const double up_to_here = make_timer([i](std::size_t other) { return other <= i; })();
    const double seconds =
        std::max(up_to_here - std::exchange(so_far, up_to_here), 1e-9);  // above 0 despite noise
    const auto flops = [i](const Plan& plan, int steps) {
      return steps > 0 && plan[i].shape ? steps * plan[i].shape->flops() : 0;
    };
    times.push_back({operation.name, operation.layer, operation.shape, seconds,
                     flops(full_step_, full_steps_run_) + flops(short_step_, short_steps_run_)});
  }
  network_.load(before);
  return times;
}

}  // namespace mnisttrain
