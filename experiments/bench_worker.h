#pragma once

#include <vector>

#include "models/settings/settings.h"
#include "support/worker.h"

namespace mnisttrain {

// bench_shape in a process of its own. A backend that ends that process gets a `failure` row, and
// the others are timed again without it.
class BenchWorker {
 public:
  BenchWorker(const Registry& registry, std::vector<Settings> backends, double budget_seconds,
              bool cold, const Listener& listener);

  std::vector<Json> run(const Shape& shape);

 private:
  Json serve(const Json& request, const Listener& listener);

  const Registry& registry_;
  std::vector<Settings> settings_;
  double budget_seconds_;
  bool cold_;
  Json left_out_;  // when the backends were opened
  std::vector<Backend> backends_;
  std::vector<Json> unopened_;  // their failure rows
  Worker worker_;
};

}  // namespace mnisttrain
