// The search for flags with which a kernel that has failed passes.
#pragma once

#include "kernels/check/table.h"

namespace mnisttrain {

// What a kernel may be granted. Each stands for a flag.
struct Cure {
  int multiple = 1;  // of each size; 0 for a power of two
  bool zero_c = false;
  Precision precision = Precision::kFp32;

  BackendOptions applied_to(BackendOptions options) const;
  std::vector<std::string> flags() const;
};

// The least with which it passes the check on `shapes`, or without any the whole table.
std::optional<Cure> find_cure(Subject& subject, const Failure& failure,
                              const std::vector<Shape>& shapes);

}  // namespace mnisttrain
