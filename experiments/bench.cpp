#include "experiments/bench.h"

#include "experiments/bench/workers.h"
#include "support/text.h"

namespace mnisttrain {

std::vector<Json> bench_shape(const Shape& shape, std::span<const Backend> backends,
                              double budget_seconds, const Listener& listener, bool cold) {
  const std::vector<char> ballast(cold ? kBallastBytes : 0, 1);
  Heat heat(shape, {budget_seconds, ballast});
  std::vector<Json> identities;
  for (const Backend& backend : backends) identities.push_back({{"gemm", as_utf8(backend.name)}});
  return take_turns(
      shape, identities, [&](std::size_t i) { return heat.take_turn(backends[i]); }, listener);
}

}  // namespace mnisttrain
