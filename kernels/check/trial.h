// One case on one backend, with all that a diagnosis may want to vary or to see.
#pragma once

#include "kernels/check/host_product.h"
#include "kernels/registry.h"
#include "support/json.h"

namespace mnisttrain {

struct Trial {
  GemmCase product;
  int calls = 1;       // on the same memory
  bool fresh = false;  // with new values for each
  bool study = false;  // whether to look for a pattern in a wrong result
  Precision lenience =
      Precision::kFp32;  // bounds to judge by, if they are wider than the backend's
  double timeout = 0;    // in place of the usual limit

  // Whether any kernel gets it as it is, so that the guards lie around what the kernel sees.
  bool plain() const {
    return product.layout == Layout::kDense && product.alpha == 1 && product.beta == 0;
  }
};

// What a wrong result looks like; see pattern.h.
struct Pattern {
  std::string diagnosis, cause, map;
};

struct Observation {
  std::string outcome;  // passed, wrong, crashed or timed_out
  Shape shape;          // that the kernel was given, padding included
  std::string failure{};
  double error = 0, seconds = 0;
  int failed_call = 0;  // from 0
  bool has_nan = false;
  double variation = 0;  // between calls on the same values, relative to the largest cell
  Pattern pattern{};

  bool passed() const { return outcome == "passed"; }
  Json to_json() const;
  static Observation from_json(const Json& json);
};

// On a CPU each guarded matrix ends at a page that faults, or with an odd seed begins at one.
Observation run_trial(const Backend& backend, Trial trial);

}  // namespace mnisttrain
