// The time limit on a kernel. It takes effect in a Worker (support/worker.h), whose parent ends it.
#pragma once

#include <algorithm>

#include "kernels/gemm.h"
#include "support/watch.h"

namespace mnisttrain {

// Runs against the clock while it lives.
class Watchdog {
 public:
  // For a call of a kernel. The usual limit leaves room for three plain loops on a slow machine.
  explicit Watchdog(const Shape& s) {
    if (watch_ == nullptr) return;
    watch_->activity.product = {s.m, s.n, s.k, s.transpose_a, s.transpose_b};
    watch_->limit = watch_->timeout > 0 ? watch_->timeout : std::max(10.0, s.flops() / 2e7);
    watch_->deadline = Watch::now() + watch_->limit;
  }

  // For a wait on a GPU, which may have calls in its queue.
  Watchdog() {
    if (watch_ != nullptr && watch_->limit > 0)
      watch_->deadline = Watch::now() + std::max(watch_->limit, 1.0);
  }

  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() {
    if (watch_ != nullptr) watch_->deadline = outer_deadline_;
  }

 private:
  Watch* watch_ = current_watch();
  double outer_deadline_ = watch_ != nullptr ? watch_->deadline.load() : 0;
};

inline Shape shape_of(const Activity& activity) {
  const auto [m, n, k, transpose_a, transpose_b] = activity.product;
  return {m, n, k, transpose_a != 0, transpose_b != 0};
}

}  // namespace mnisttrain
