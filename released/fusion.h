// The first form of a fused backend. New code derives from Fused, in kernels/steps.h.
#pragma once

#include "kernels/registry.h"

namespace mnisttrain {

// Both functions are about the device that was opened last.
struct Fusion {
  std::string (*obstacle)(const StepShape&);  // the limit that the shape is past; empty if none
  std::unique_ptr<Steps> (*make)(const StepShape&, const StepMemory&, Device&);
};

}  // namespace mnisttrain
