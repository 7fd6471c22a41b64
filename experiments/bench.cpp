#include "experiments/bench.h"

#include <algorithm>

#include "experiments/bench/workers.h"

namespace mnisttrain {

std::vector<Json> bench_shape(const Shape& shape, std::span<const Backend> backends,
                              double budget_seconds, const Listener& listener, bool cold) {
  const std::vector<char> ballast(cold ? kBallastBytes : 0, 1);
  Heat heat(shape, {budget_seconds, ballast});
  std::vector<std::string> names(backends.size());
  std::ranges::transform(backends, names.begin(), &Backend::name);
  return take_turns(
      shape, names, [&](std::size_t i) { return heat.take_turn(backends[i]); }, listener);
}

}  // namespace mnisttrain
