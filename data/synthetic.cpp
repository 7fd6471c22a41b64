#include "data/synthetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "support/random.h"

namespace mnisttrain {
namespace {

constexpr int kSide = 28;

// Two styles of each digit. A stroke is a run of points, each an x and a y from 0 to 9 with the
// origin at the top left; a bar lifts the pen.
constexpr std::array<std::array<std::string_view, 2>, 10> kStrokes{{
    {"40 21 14 17 39 59 77 84 71 60 40", "50 22 16 29 58 75 82 60 41"},
    {"50 49", "32 50 59|39 79"},
    {"12 30 60 72 64 19 89", "21 40 71 74 48 19 17 47 89"},
    {"11 40 71 63 34 75 87 59 18", "10 70 34 65 77 59 28"},
    {"20 15 86|61 69", "69 60 16 96"},
    {"80 20 24 54 76 78 49 18", "80 31 24 65 77 59 29"},
    {"60 32 16 28 59 77 65 35 17", "50 24 28 49 78 76 55 37"},
    {"10 80 39", "12 11 70 49|35 85"},
    {"40 21 23 66 68 49 28 26 63 61 40", "71 40 12 56 58 39 17 44 81"},
    {"72 50 21 13 35 64 72 69", "71 40 21 24 54 72 76 59 28"},
}};

struct Point {
  float x, y;
};

// Inks the pixels within `radius` of a line, with a soft edge.
void draw_line(std::span<std::uint8_t> image, Point from, Point to, float radius) {
  const auto low = [&](float a, float b) {
    return std::max(0, static_cast<int>(std::min(a, b) - radius));
  };
  const auto high = [&](float a, float b) {
    return std::min(kSide - 1, static_cast<int>(std::max(a, b) + radius + 1));
  };
  const Point along{to.x - from.x, to.y - from.y};
  const float inverse_length = 1 / (along.x * along.x + along.y * along.y + 1e-6F);
  for (int y = low(from.y, to.y); y <= high(from.y, to.y); ++y) {
    for (int x = low(from.x, to.x); x <= high(from.x, to.x); ++x) {
      const Point offset{static_cast<float>(x) - from.x, static_cast<float>(y) - from.y};
      const float t =
          std::clamp((offset.x * along.x + offset.y * along.y) * inverse_length, 0.0F, 1.0F);
      const Point away{offset.x - t * along.x, offset.y - t * along.y};
      const float ink =
          std::clamp(radius + 0.5F - std::sqrt(away.x * away.x + away.y * away.y), 0.0F, 1.0F);
      std::uint8_t& pixel = image[y * kSide + x];
      pixel = std::max(pixel, static_cast<std::uint8_t>(255 * ink));
    }
  }
}

// Each writer has a size, a slant and a pen, and a hand that shakes.
void draw_digit(std::span<std::uint8_t> image, int digit, Random& random) {
  const Point scale{1.7F + random.within(0.5F), 1.95F + random.within(0.25F)};
  const Point shear{random.within(0.7F), random.within(0.35F)};
  const Point centre{13.5F + random.within(1.5F), 13.5F + random.within(1.5F)};
  const float radius = 1.2F + random.within(0.5F);
  const std::string_view strokes = kStrokes[digit][random.below(2)];
  Point pen{};
  for (std::size_t i = 0; i < strokes.size(); i += 3) {
    const float x = static_cast<float>(strokes[i] - '0') - 4.5F + random.within(0.9F);
    const float y = static_cast<float>(strokes[i + 1] - '0') - 4.5F + random.within(0.9F);
    const Point next{centre.x + scale.x * x + shear.x * y, centre.y + scale.y * y + shear.y * x};
    if (i > 0 && strokes[i - 1] != '|') draw_line(image, pen, next, radius);
    pen = next;
  }
}

Split draw_split(int examples, std::uint64_t seed) {
  Split split{.height = kSide, .width = kSide, .format = "synthetic"};
  split.pixels.resize(static_cast<std::size_t>(examples) * split.inputs());
  Random random(seed, Purpose::kSyntheticData);
  for (std::size_t start = 0; start < split.pixels.size(); start += split.inputs()) {
    split.labels.push_back(random.below(10));
    draw_digit(std::span(split.pixels).subspan(start, split.inputs()), split.labels.back(), random);
  }
  return split;
}

}  // namespace

Dataset synthetic_digits(int train_examples, int test_examples) {
  return {"synthetic", "drawn by the program", draw_split(train_examples, 0),
          draw_split(test_examples, 1), 10};
}

}  // namespace mnisttrain
