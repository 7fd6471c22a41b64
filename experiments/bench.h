// Times the GEMM alone.
#pragma once

#include <span>
#include <vector>

#include "kernels/registry.h"
#include "support/json.h"
#include "support/listener.h"

namespace mnisttrain {

inline constexpr double kDefaultBenchBudget = 1;

// One shape on each backend, timed in turns on random data that is new for each call, and then held
// to float64. A backend that needs more than `budget_seconds` for one product is timed on some of
// its rows. Returns a `gemm` row for each backend, or a `failure` row. With `cold`, each product
// finds its operands outside the caches.
std::vector<Json> bench_shape(const Shape& shape, std::span<const Backend> backends,
                              double budget_seconds, const Listener& listener = {},
                              bool cold = false);

inline constexpr const char* kWhyFusedHasNoRow =
    "it trains whole steps, and has no GEMM to time alone";

}  // namespace mnisttrain
