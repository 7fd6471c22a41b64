// Holds the products of a run to float64, before its first epoch and after its last.
#pragma once

#include "models/training/trainer.h"

namespace mnisttrain {

class ProductCheck {
 public:
  // Makes the first check, unless the settings say not to. Like the second, it throws WrongProduct
  // (kernels/check/spot_check.h). `seconds` is the most for one product.
  ProductCheck(const Settings& settings, const Dataset& data, const Backend& backend,
               double seconds);

  // Trains, and makes the second check. If the loss stops being finite, it finds out whether the
  // backend is to blame. `start` is the trainer's.
  void around(const std::function<void()>& train, const Listener& listener = {},
              const TrainingState* start = nullptr) const;

 private:
  void blame_backend(const Diverged& diverged, const Listener& listener,
                     const TrainingState* start) const;

  const Settings& settings_;
  const Dataset& data_;
  const Backend& backend_;
  double seconds_;
  std::vector<Shape> shapes_;
};

}  // namespace mnisttrain
