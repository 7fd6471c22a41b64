#include "data/pictures/prepare.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "support/timing.h"

namespace mnisttrain {
namespace {

constexpr float kLeastContrast = 0.06F;  // of the full range; anything fainter is blank
constexpr float kInkLevel = 0.25F;       // of the strongest ink
constexpr double kSpeckShare = 0.04;     // of the largest mark's ink; smaller marks are dirt
constexpr double kStrokeShare = 0.11;    // of the digit's size: how thick MNIST's thinner pens are

struct Plane {
  int width, height;
  std::vector<float> values = std::vector<float>(static_cast<std::size_t>(width) * height);

  float& operator()(int x, int y) { return values[y * width + x]; }
  float at(int x, int y) const {
    return x < 0 || y < 0 || x >= width || y >= height ? 0 : values[y * width + x];
  }
  void for_each(const std::function<void(int x, int y)>& visit) const {
    for (int i = 0; i < width * height; ++i) visit(i % width, i / width);
  }
};

// The values along the left, right, top and bottom edges.
std::array<std::vector<double>, 4> edges_of(const Plane& plane) {
  std::array<std::vector<double>, 4> edges;
  for (int y = 0; y < plane.height; ++y)
    edges[0].push_back(plane.at(0, y)), edges[1].push_back(plane.at(plane.width - 1, y));
  for (int x = 0; x < plane.width; ++x)
    edges[2].push_back(plane.at(x, 0)), edges[3].push_back(plane.at(x, plane.height - 1));
  return edges;
}

double border_median(const Plane& plane) {
  std::vector<double> border;
  for (const std::vector<double>& edge : edges_of(plane))
    border.insert(border.end(), edge.begin(), edge.end());
  return median(border);
}

// How far each pixel is from the background, which is the border's colour. Light that fades across
// a photograph shows as a slope that both pairs of opposite edges agree on; ink on an edge does
// not.
Plane distance_from_background(Plane plane) {
  std::array<double, 4> sides{};
  std::ranges::transform(edges_of(plane), sides.begin(), median);
  const double left = sides[0], right = sides[1], top = sides[2], bottom = sides[3];
  const bool sloped = std::abs(left + right - top - bottom) <
                      0.5 * (std::abs(right - left) + std::abs(bottom - top));
  const double level = sloped ? (left + right + top + bottom) / 4 : border_median(plane);
  plane.for_each([&](int x, int y) {
    const double slope = (right - left) * ((x + 0.5) / plane.width - 0.5) +
                         (bottom - top) * ((y + 0.5) / plane.height - 0.5);
    plane(x, y) = static_cast<float>(std::abs(plane(x, y) - level - (sloped ? slope : 0)));
  });
  return plane;
}

Plane find_ink(const Picture& picture) {
  Plane alpha{picture.width, picture.height};
  std::ranges::transform(picture.pixels, alpha.values.begin(),
                         [](const Rgba& pixel) { return pixel[3]; });
  Plane ink{picture.width, picture.height};
  for (int c = 0; c < 3; ++c) {
    // Transparent parts take the commonest solid colour, such as that of a card under the digit.
    std::vector<double> solid;
    for (const Rgba& pixel : picture.pixels) {
      if (pixel[3] > 0.5) solid.push_back(pixel[c]);
    }
    const auto under = static_cast<float>(solid.empty() ? 0 : median(solid));
    Plane channel{picture.width, picture.height};
    std::ranges::transform(picture.pixels, channel.values.begin(),
                           [&](const Rgba& pixel) { return std::lerp(under, pixel[c], pixel[3]); });
    std::ranges::transform(distance_from_background(channel).values, ink.values, ink.values.begin(),
                           std::ranges::max);
  }
  // One colour on nothing: the shape is all in the alpha.
  const bool cut_out = border_median(alpha) < 0.5 && std::ranges::max(ink.values) < 0.3;
  return cut_out ? alpha : ink;
}

// The connected marks of ink, each as its pixels.
std::vector<std::vector<int>> marks_of(const Plane& ink, float level) {
  std::vector<std::vector<int>> marks;
  std::vector<bool> taken(ink.values.size());
  const auto take = [&](int x, int y) {
    if (ink.at(x, y) < level || taken[y * ink.width + x]) return;
    taken[y * ink.width + x] = true;
    marks.back().push_back(y * ink.width + x);
  };
  ink.for_each([&](int x, int y) {
    if (ink.at(x, y) < level || taken[y * ink.width + x]) return;
    marks.emplace_back();
    take(x, y);
    std::size_t next = 0;
    while (next < marks.back().size()) {  // which grows meanwhile
      const int pixel = marks.back()[next++];
      for (int n = 0; n < 9; ++n)
        take(pixel % ink.width + n % 3 - 1, pixel / ink.width + n / 3 - 1);
    }
  });
  return marks;
}

// The ink's bounding box, from 0 to 1, without dirt and the paper's grain.
std::optional<Plane> crop(const Plane& ink) {
  const float peak = std::ranges::max(ink.values);
  const auto grain = static_cast<float>(2 * border_median(ink));
  if (peak < kLeastContrast || peak < 5 * grain) return std::nullopt;
  const std::vector<std::vector<int>> marks = marks_of(ink, std::max(kInkLevel * peak, 3 * grain));
  const auto mass = [&](const std::vector<int>& mark) {
    return std::accumulate(mark.begin(), mark.end(), 0.0,
                           [&](double sum, int i) { return sum + ink.values[i]; });
  };
  const double largest = mass(*std::ranges::max_element(marks, {}, mass));

  // A pixel beside a mark stays too, if it is its soft edge.
  Plane kept{ink.width, ink.height};
  int left = ink.width, top = ink.height, right = 0, bottom = 0;
  for (const std::vector<int>& mark : marks) {
    if (mass(mark) < kSpeckShare * largest) continue;
    for (const int pixel : mark) {
      for (int n = 0; n < 9; ++n) {
        const int x = pixel % ink.width + n % 3 - 1;
        const int y = pixel / ink.width + n / 3 - 1;
        if (ink.at(x, y) <= grain + 0.002F) continue;
        kept(x, y) = ink.at(x, y) / peak;
        left = std::min(left, x), right = std::max(right, x), top = std::min(top, y),
        bottom = std::max(bottom, y);
      }
    }
  }
  Plane box{right - left + 1, bottom - top + 1};
  box.for_each([&](int x, int y) { box(x, y) = kept(left + x, top + y); });
  return box;
}

// A fine pen would all but vanish at 20 pixels. A stroke's width is twice its area over its
// outline.
Plane thicken(Plane box) {
  const double area = std::accumulate(box.values.begin(), box.values.end(), 0.0);
  double outline = 0;
  for (int y = -1; y < box.height; ++y) {
    for (int x = -1; x < box.width; ++x)
      outline += std::hypot(box.at(x + 1, y) - box.at(x, y), box.at(x, y + 1) - box.at(x, y));
  }
  const double missing =
      kStrokeShare * std::max(box.width, box.height) - 2 * area / std::max(outline, 1.0);
  for (int round = 1; round <= missing / 2; ++round) {
    Plane grown{box.width + 2, box.height + 2};
    grown.for_each([&](int x, int y) {  // crosses and squares in turn make a round pen
      for (int n = 0; n < 9; ++n) {
        if (round % 2 == 0 || n % 2 == 1 || n == 4)
          grown(x, y) = std::max(grown(x, y), box.at(x + n % 3 - 2, y + n / 3 - 2));
      }
    });
    box = grown;
  }
  return box;
}

// Each new pixel is the mean of the area that it covers.
Plane resize(const Plane& from, int width, int height) {
  const double step_x = static_cast<double>(from.width) / width;
  const double step_y = static_cast<double>(from.height) / height;
  const auto overlap = [](int cell, double start, double step) {
    return std::min(cell + 1.0, start + step) - std::max<double>(cell, start);
  };
  Plane to{width, height};
  to.for_each([&](int x, int y) {
    double sum = 0;
    for (int v = static_cast<int>(y * step_y); v < (y + 1) * step_y; ++v) {
      for (int u = static_cast<int>(x * step_x); u < (x + 1) * step_x; ++u)
        sum += from.at(u, v) * overlap(u, x * step_x, step_x) * overlap(v, y * step_y, step_y);
    }
    to(x, y) = static_cast<float>(sum / (step_x * step_y));
  });
  return to;
}

}  // namespace

std::optional<std::vector<std::uint8_t>> prepare_picture(const Picture& picture, int height,
                                                         int width, double fill) {
  const std::optional<Plane> cropped = crop(find_ink(picture));
  if (!cropped) return std::nullopt;
  const Plane box = thicken(*cropped);
  const double scale = fill * std::min(static_cast<double>(width) / box.width,
                                       static_cast<double>(height) / box.height);
  const auto scaled = [&](int size) {
    return std::max(1, static_cast<int>(std::lround(size * scale)));
  };
  const Plane small = resize(box, scaled(box.width), scaled(box.height));

  double mass = 0, moment_x = 0, moment_y = 0;
  small.for_each([&](int x, int y) {
    mass += small.at(x, y), moment_x += x * small.at(x, y), moment_y += y * small.at(x, y);
  });
  const auto offset = [&](double moment, int size, int room) {
    return std::clamp(static_cast<int>(std::lround(room / 2.0 - moment / mass)), 0, room - size);
  };
  const int left = offset(moment_x, small.width, width);
  const int top = offset(moment_y, small.height, height);
  const float peak = std::ranges::max(small.values);
  std::vector<std::uint8_t> pixels(static_cast<std::size_t>(height) * width);
  small.for_each([&](int x, int y) {
    pixels[(top + y) * width + left + x] =
        static_cast<std::uint8_t>(std::lround(255 * small.at(x, y) / peak));
  });
  return pixels;
}

}  // namespace mnisttrain
