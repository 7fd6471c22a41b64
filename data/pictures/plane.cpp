#include "data/pictures/plane.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace mnisttrain {
namespace {

// The best value within `radius` along each row. The result is transposed, so that doing it twice
// covers a square.
Plane best_along_rows(const Plane& plane, int radius, const auto& better) {
  Plane result{plane.height, plane.width};
  std::vector<int> queue(plane.width);  // the columns that may yet be the best, the best first
  for (int y = 0; y < plane.height; ++y) {
    const float* row = &plane.values[static_cast<std::size_t>(y) * plane.width];
    for (int x = 0, next = 0, head = 0, tail = 0; x < plane.width; ++x) {
      for (; next <= std::min(x + radius, plane.width - 1); ++next) {
        while (tail > head && !better(row[queue[tail - 1]], row[next])) --tail;
        queue[tail++] = next;
      }
      if (queue[head] < x - radius) ++head;
      result(y, x) = row[queue[head]];
    }
  }
  return result;
}

}  // namespace

void Box::include(const Box& other) {
  *this = {std::min(left, other.left), std::min(top, other.top), std::max(right, other.right),
           std::max(bottom, other.bottom)};
}

float ranked(std::vector<float> values, double share) {
  const auto place =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

std::vector<float> border_of(const Plane& plane) {
  std::vector<float> border;
  plane.for_each([&](int x, int y) {
    if (!plane.has(x - 1, y - 1) || !plane.has(x + 1, y + 1)) border.push_back(plane.at(x, y));
  });
  return border;
}

Plane cropped(const Plane& plane, const Box& box) {
  return Plane{box.width(), box.height()}.with(
      [&](int x, int y) { return plane.at(box.left + x, box.top + y); });
}

Plane resized(const Plane& from, int width, int height) {
  const double step_x = static_cast<double>(from.width) / width;
  const double step_y = static_cast<double>(from.height) / height;
  const auto overlap = [](int cell, double start, double step) {
    return std::min(cell + 1.0, start + step) - std::max<double>(cell, start);
  };
  return Plane{width, height}.with([&](int x, int y) {
    double sum = 0;
    for (int v = static_cast<int>(y * step_y); v < (y + 1) * step_y; ++v) {
      for (int u = static_cast<int>(x * step_x); u < (x + 1) * step_x; ++u)
        sum += from.at(u, v) * overlap(u, x * step_x, step_x) * overlap(v, y * step_y, step_y);
    }
    return sum / (step_x * step_y);
  });
}

Plane blurred(const Plane& plane) {
  return plane.with([&](int x, int y) {
    float sum = 0;
    for (int n = 0; n < 9; ++n) {
      sum += plane.at(std::clamp(x + n % 3 - 1, 0, plane.width - 1),
                      std::clamp(y + n / 3 - 1, 0, plane.height - 1));
    }
    return sum / 9;
  });
}

Plane closed(const Plane& plane, int radius) {
  const auto in_square = [&](const Plane& from, const auto& better) {
    return best_along_rows(best_along_rows(from, radius, better), radius, better);
  };
  return in_square(in_square(plane, std::greater()), std::less());
}

Plane local_median(const Plane& plane, int radius) {
  constexpr int kCells = 16, kSteps = 8;  // it is sampled once a cell, at 17 by 17 points
  const Plane cells = Plane{kCells, kCells}.with([&](int column, int row) {
    std::vector<float> samples;
    for (int i = -kSteps; i <= kSteps; ++i) {
      for (int j = -kSteps; j <= kSteps; ++j) {
        const int x = (2 * column + 1) * plane.width / (2 * kCells) + j * radius / kSteps;
        const int y = (2 * row + 1) * plane.height / (2 * kCells) + i * radius / kSteps;
        if (plane.has(x, y)) samples.push_back(plane.at(x, y));
      }
    }
    return ranked(samples, 0.5);
  });
  return plane.with(
      [&](int x, int y) { return cells.at(x * kCells / plane.width, y * kCells / plane.height); });
}

std::vector<Mark> marks_of(const Plane& plane, float level) {
  std::vector<Mark> marks;
  std::vector<bool> taken(plane.values.size());
  const auto is_new = [&](int x, int y) {
    return plane.has(x, y) && plane.at(x, y) > level && !taken[y * plane.width + x];
  };
  const auto take = [&](int x, int y) {
    if (!is_new(x, y)) return;
    taken[y * plane.width + x] = true;
    marks.back().pixels.push_back(y * plane.width + x);
    marks.back().box.include({x, y, x + 1, y + 1});
  };
  plane.for_each([&](int x, int y) {
    if (!is_new(x, y)) return;
    marks.emplace_back();
    take(x, y);
    std::size_t next = 0;
    while (next < marks.back().pixels.size()) {  // which grows meanwhile
      const int pixel = marks.back().pixels[next++];
      for (int n = 0; n < 9; ++n)
        take(pixel % plane.width + n % 3 - 1, pixel / plane.width + n / 3 - 1);
    }
  });
  return marks;
}

double stroke_width(const Plane& plane) {
  double outline = 0;
  for (int y = -1; y < plane.height; ++y) {
    for (int x = -1; x < plane.width; ++x) {
      outline +=
          std::hypot(plane.at(x + 1, y) - plane.at(x, y), plane.at(x, y + 1) - plane.at(x, y));
    }
  }
  return 2 * std::accumulate(plane.values.begin(), plane.values.end(), 0.0) /
         std::max(outline, 1.0);
}

}  // namespace mnisttrain
