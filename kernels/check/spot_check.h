// A check of a run's own products that is quick enough for every run.
#pragma once

#include <vector>

#include "kernels/registry.h"
#include "support/error.h"

namespace mnisttrain {

struct WrongProduct : Error {
  WrongProduct(const std::string& message, std::string name, const Shape& wrong)
      : Error(Status::kFailed, message), backend(std::move(name)), shape(wrong) {}

  std::string backend;
  Shape shape;
};

// Makes each product once, from values that depend on the seed. All of C must be written and
// nothing after it, and a sample of its cells must be within the bounds of the whole check. A
// product that would take over `seconds` gets fewer rows. Throws WrongProduct.
void spot_check(const Backend& backend, std::vector<Shape> shapes, int seed, double seconds);

}  // namespace mnisttrain
