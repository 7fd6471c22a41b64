// From a failed trial to its cause. Each cause is a hypothesis that further trials must bear out.
#pragma once

#include <functional>

#include "kernels/check/trial.h"

namespace mnisttrain {

// Runs a trial, in a process that has run none before if `anew`.
using Probe = std::function<Observation(const Trial&, bool anew)>;

struct Lesson {
  std::string outcome, diagnosis = "other";
  Observation smallest{};
  std::string cause{}, holds{}, map{};  // each may be empty
};

// `mirrored` says that the kernel's own A is our B; see Abilities::column_major.
Lesson diagnose(const Probe& probe, const Trial& failed, const Observation& seen, bool mirrored);

}  // namespace mnisttrain
