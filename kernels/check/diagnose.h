// From a failed trial to its cause. Each cause is a hypothesis that further trials must bear out.
#pragma once

#include "kernels/check/cure.h"

namespace mnisttrain {

struct Lesson {
  std::string outcome, diagnosis = "other";
  Observation smallest{};
  std::string cause{}, holds{}, map{};  // each may be empty
  CureSearch search{};
};

// `shapes` are those that the check was asked for, if any.
Lesson diagnose(Subject& subject, const Failure& failure, const std::vector<Shape>& shapes);

}  // namespace mnisttrain
