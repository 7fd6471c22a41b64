#pragma once

#include <sched.h>

#include <cfenv>

namespace mnisttrain {

// Undoes, when it ends, what foreign code has done to the working folder, and to this thread's
// floating-point mode and cores.
class KeepProcessState {
 public:
  KeepProcessState();
  KeepProcessState(const KeepProcessState&) = delete;
  KeepProcessState& operator=(const KeepProcessState&) = delete;
  ~KeepProcessState();

 private:
  int folder_;
  femode_t mode_{};
  cpu_set_t cores_{};
};

}  // namespace mnisttrain
