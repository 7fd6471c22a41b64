// The trials that `mnisttrain check` gives a backend, as far as its speed allows.
#pragma once

#include "kernels/check/check.h"
#include "kernels/check/subject.h"

namespace mnisttrain {

struct Failure {
  Trial trial;
  Observation seen;
};

struct TableResult {
  CheckResult counts;
  std::optional<Failure> failure;  // the first
  int skipped = 0;
  std::vector<std::string> too_slow_for, too_large_for_grid;  // the shapes of those cases
  bool varies = false, lost_small_cells = false;
};

// Without `shapes` it takes the whole table. With `to_first_failure` it stops there.
TableResult run_table(Subject& subject, const std::vector<Shape>& shapes,
                      bool to_first_failure = false);

}  // namespace mnisttrain
