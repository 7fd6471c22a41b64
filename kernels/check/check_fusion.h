// What a fused backend must pass, for `mnisttrain check` and the tests: a few steps of training,
// against the same steps in float64.
#pragma once

#include <vector>

#include "kernels/check/check.h"
#include "kernels/steps.h"

namespace mnisttrain {

struct StepCase {
  std::vector<int> widths;  // the inputs, any hidden layers, the classes
  int batch_size;
  bool adamw = false;   // and with it label smoothing
  int brightest = 255;  // pixel
};

std::vector<StepCase> step_cases();

// Cases past the backend's limits on this device are not counted. Each tensor of weights and of
// moments, and the loss, must be within 1e-5 norm-wise.
CheckResult check_fusion(const Fused& fused, Device& device,
                         const std::vector<StepCase>& cases = step_cases());

}  // namespace mnisttrain
