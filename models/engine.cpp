#include "models/engine.h"

#include <algorithm>

#include "models/layered_steps.h"
#include "support/error.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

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

}  // namespace

Engine::Engine(const Architecture& architecture, const Dataset& data, int batch_size, bool adamw,
               Backend& backend)
    : device_(*backend.device),
      train_size_(data.train.size()),
      test_size_(data.test.size()),
      batch_size_(std::min(batch_size, train_size_)),
      test_batch_size_(std::min(kTestBatchSize, test_size_)),
      network_(make_network(architecture, data, std::max(batch_size_, test_batch_size_), adamw,
                            backend)),
      train_(make_resident(data.train)),
      test_(make_resident(data.test)),
      order_(device_, train_size_),
      test_order_(device_, in_order(test_size_)),
      updates_(device_, steps_per_epoch()) {
  const Phase phase(device_, "warm up");
  if (backend.fusion != nullptr) {
    steps_ = backend.fusion->make(architecture.step_shape(batch_size_, adamw),
                                  network_.memory(train_.examples()), device_);
  } else {
    steps_ = std::make_unique<LayeredSteps>(network_, device_, train_.examples(), train_size_,
                                            batch_size_);
  }
  const Feed test{test_.examples(), test_order_.data(), test_batch_size_};
  full_test_ = network_.forward(test, test_batch_size_);
  if (const int rows = test_size_ % test_batch_size_) short_test_ = network_.forward(test, rows);
  if (device_.kind() == DeviceKind::kCuda) warm_up();
}

Examples Engine::Resident::examples() const {
  return {static_cast<const std::uint8_t*>(pixels.get()), static_cast<const int*>(labels.get())};
}

Engine::Resident Engine::make_resident(const Split& split) const {
  return {device_.mirror(std::as_bytes(std::span(split.pixels))),
          device_.mirror(std::as_bytes(std::span(split.labels)))};
}

// A GPU loads each kernel when it is first launched. The coefficients are still zeros.
void Engine::warm_up() {
  for (const Plan* plan : {&full_test_, &short_test_}) {
    for (const Operation& operation : *plan) operation.run(0);
  }
  run_steps(0, 1);
  warm_up_seconds_ = device_.seconds([&] { run_steps(0, 1); });
}

void Engine::begin_epoch(std::span<const int> order, std::span<const Update> updates) {
  order_.upload(order);
  updates_.upload(updates);
  network_.clear_tally();
  steps_->restart_timing();
}

void Engine::run_steps(int first, int count) {
  const Phase phase(device_, "train");
  const auto examples_before = [&](std::int64_t step) {
    return order_.data() + std::min<std::int64_t>(step * batch_size_, train_size_);
  };
  steps_->run({examples_before(first), examples_before(first + count)}, updates_.data() + first);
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
