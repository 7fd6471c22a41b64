#include "models/engine.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/error.h"
#include "support/text.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

// Steps a recording. Each replay costs a few microseconds, and each recorded step set-up time.
constexpr int kLongestRecording = 64;

void require_memory(double needed, std::size_t free, const char* kind) {
  if (needed <= static_cast<double>(free)) return;
  refuse(
      "this model and batch size need {} of {}, and {} is free\nUse a smaller --hidden or "
      "--batch-size",
      format_bytes(needed), kind, format_bytes(static_cast<double>(free)));
}

Network make_network(const Architecture& architecture, const Dataset& data, int rows, bool adamw,
                     Backend& backend) {
  const double network_bytes = Network::bytes(architecture, rows, adamw);
  const double host_copy_bytes = Network::bytes(architecture, 0, adamw);
  if (backend.device->kind() == DeviceKind::kCpu) {
    require_memory(network_bytes + host_copy_bytes, free_memory_bytes(), "memory");
  } else {
    const auto data_bytes = static_cast<double>(data.train.pixels.size() + data.test.pixels.size());
    require_memory(network_bytes + data_bytes, backend.device->free_bytes(), "GPU memory");
    require_memory(host_copy_bytes, free_memory_bytes(), "memory");
  }
  return {architecture, rows, adamw, backend};
}

std::vector<int> in_order(int size) {
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

}  // namespace

Engine::Engine(const Architecture& architecture, const Dataset& data, int batch_size, bool adamw,
               Backend& backend)
    : device_(*backend.device),
      train_size_(data.train.size()),
      test_size_(data.test.size()),
      batch_size_(std::min(batch_size, train_size_)),
      full_steps_(train_size_ / batch_size_),
      test_batch_size_(std::min(kTestBatchSize, test_size_)),
      network_(make_network(architecture, data, std::max(batch_size_, test_batch_size_), adamw,
                            backend)),
      train_(make_resident(data.train)),
      test_(make_resident(data.test)),
      order_(device_, train_size_),
      test_order_(device_, in_order(test_size_)),
      updates_(device_, full_steps_ + 1),
      window_order_(device_, static_cast<std::size_t>(std::min(kLongestRecording, full_steps_)) *
                                 batch_size_),
      window_updates_(device_, kLongestRecording) {
  const Feed train{train_.examples(), window_order_.data(), batch_size_, window_updates_.data()};
  const Feed test{test_.examples(), test_order_.data(), test_batch_size_};
  full_step_ = network_.training_step(train, batch_size_);
  full_test_ = network_.forward(test, test_batch_size_);
  if (const int rows = train_size_ % batch_size_) short_step_ = network_.training_step(train, rows);
  if (const int rows = test_size_ % test_batch_size_) short_test_ = network_.forward(test, rows);

  if (device_.kind() == DeviceKind::kCpu) {
    // A megaflop between two readings of the clock keeps their cost well under 1%.
    const double flops = architecture.training_flops_per_example() * batch_size_;
    sample_period_ =
        1 + static_cast<int>(std::min(63.0, 1e6 * static_cast<double>(full_step_.size()) / flops));
    sampled_seconds_.resize(full_step_.size());
  } else {
    warm_up();
  }
  for (int steps = kLongestRecording; steps >= 1; steps /= 4) {
    if (steps <= full_steps_) recordings_.push_back(record(full_step_, steps));
  }
  if (!short_step_.empty()) short_recording_ = record(short_step_, 1);
  gemm_timer_ = make_timer([this](std::size_t i) { return full_step_[i].shape.has_value(); });
}

Examples Engine::Resident::examples() const {
  return {static_cast<const std::uint8_t*>(pixels.get()), static_cast<const int*>(labels.get())};
}

Engine::Resident Engine::make_resident(const Split& split) const {
  return {device_.mirror(std::as_bytes(std::span(split.pixels))),
          device_.mirror(std::as_bytes(std::span(split.labels)))};
}

// A GPU loads each kernel when it is first launched. The window's coefficients are still zeros.
void Engine::warm_up() {
  const Phase phase(device_, "warm up");
  for (const Plan* plan : {&full_step_, &short_step_, &full_test_, &short_test_})
    run_plan(*plan, 0);
  warm_up_seconds_ = device_.seconds([&] { run_plan(full_step_, 0); });
}

Engine::Recording Engine::record(const Plan& plan, int steps) {
  return {steps, device_.record([this, &plan, steps] {
            for (int slot = 0; slot < steps; ++slot) run_plan(plan, slot);
          })};
}

void Engine::run_plan(const Plan& plan, int slot) {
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

void Engine::begin_epoch(std::span<const int> order, std::span<const Update> updates) {
  order_.upload(order);
  updates_.upload(updates);
  network_.clear_tally();
  full_steps_run_ = short_steps_run_ = steps_until_sample_ = 0;
  busy_seconds_ = 0;
  std::ranges::fill(sampled_seconds_, 0);
}

void Engine::run_steps(int first, int count) {
  const Phase phase(device_, "train");
  const Stopwatch stopwatch;
  const int full_end = std::min(first + count, full_steps_);
  int step = first;
  for (const Recording& recording : recordings_) {
    for (; step + recording.steps <= full_end; step += recording.steps) replay(recording, step);
  }
  full_steps_run_ += step - first;
  if (step < first + count) {
    replay(short_recording_, step);
    ++short_steps_run_;
  }
  busy_seconds_ += stopwatch.seconds();
}

void Engine::replay(const Recording& recording, int first) {
  const int start = first * batch_size_;
  const std::size_t examples = std::min(recording.steps * batch_size_, train_size_ - start);
  window_order_.upload({order_.data() + start, examples});
  window_updates_.upload({updates_.data() + first, static_cast<std::size_t>(recording.steps)});
  recording.replay();
}

// A function that says how long the selected operations took since begin_epoch.
std::function<double()> Engine::make_timer(const Selection& selected) {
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
  const int repeats = static_cast<int>(std::clamp(2e-3 / warm_up_seconds_, 1.0, 48.0));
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

double Engine::gemm_seconds() {
  const Phase phase(device_, "time the GEMMs");
  return gemm_timer_();
}

std::vector<OperationTime> Engine::profile() {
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

Tally Engine::evaluate(const std::function<void(double)>& progress) {
  const Phase phase(device_, "evaluate");
  network_.clear_tally();
  const int full_batches = test_size_ / test_batch_size_;
  for (int slot = 0; slot <= full_batches; ++slot) {
    progress(static_cast<double>(slot) / (full_batches + 1));
    for (const Operation& operation : slot < full_batches ? full_test_ : short_test_)
      operation.run(slot);
  }
  return network_.tally();
}

}  // namespace mnisttrain
