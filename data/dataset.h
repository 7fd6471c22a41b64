#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include "support/random.h"

namespace mnisttrain {

inline constexpr int kMaxPixels = 65536;
inline constexpr int kMaxClasses = 4096;

// Images of one size, and their classes.
struct Split {
  int height = 0, width = 0;
  std::vector<std::uint8_t> pixels;  // [examples, height, width]
  std::vector<int> labels;           // from 0

  int inputs() const { return height * width; }
  int size() const { return pixels.empty() ? 0 : static_cast<int>(pixels.size() / inputs()); }
  int classes() const { return labels.empty() ? 0 : *std::ranges::max_element(labels) + 1; }

  std::span<const std::uint8_t> image(int example) const {
    return std::span(pixels).subspan(static_cast<std::size_t>(example) * inputs(), inputs());
  }

  void keep_first(int examples) {
    if (examples >= size()) return;
    pixels.resize(static_cast<std::size_t>(examples) * inputs());
    labels.resize(examples);
  }
};

struct Dataset {
  std::string name;
  std::string source;  // where it came from
  Split train, test;
  int classes = 0;
};

// The order of an epoch's examples. It depends on nothing but the seed and the epoch.
inline void shuffle_epoch(std::span<int> order, std::uint64_t seed, int epoch) {
  std::iota(order.begin(), order.end(), 0);
  Random(seed, Purpose::kShuffle, epoch).shuffle(order);
}

}  // namespace mnisttrain
