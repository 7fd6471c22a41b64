#include "support/random.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/vectorise.h"

namespace mnisttrain {
namespace {

constexpr int kAtOnce = 256;

// Draws below `bound`, `bound` - 1, and so on.
FOR_EACH_VECTOR_WIDTH Random draw_falling(Random random, int bound, int count, int* draws) {
  for (int i = 0; i < count; ++i) draws[i] = random.below(bound - i);
  return random;
}

}  // namespace

// Fisher and Yates's. Drawing apart from swapping vectorises it, which a 1 ms epoch notices.
void Random::shuffle(std::span<int> items) {
  std::array<int, kAtOnce> draws{};
  for (int left = static_cast<int>(items.size()); left > 1; left -= kAtOnce) {
    const int count = std::min(kAtOnce, left - 1);
    *this = draw_falling(*this, left, count, draws.data());
    for (int i = 0; i < count; ++i) std::swap(items[left - 1 - i], items[draws[i]]);
  }
}

}  // namespace mnisttrain
