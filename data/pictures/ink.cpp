#include "data/pictures/ink.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace mnisttrain {
namespace {

constexpr float kLeastContrast = 0.05F;  // of the background; anything fainter is blank
constexpr float kInkLevel = 0.3F;        // of the strongest ink
constexpr double kSpeckShare = 0.02;     // of the main mark's ink; smaller marks are dirt

using Channels = std::vector<Plane>;

// Red, green and blue, scaled so that the brightest is 1, since 16 bits are seldom all used.
Channels channels_of(const Picture& picture) {
  const auto plane_of = [&](const auto& value) {
    return Plane{picture.width, picture.height}.with(
        [&](int x, int y) { return value(picture.pixels[y * picture.width + x]); });
  };
  Channels channels;
  float brightest = 1e-6F, variety = 0;
  for (int c = 0; c < 3; ++c) {
    // Transparent parts take the commonest solid colour, such as that of a card under the digit.
    std::vector<float> solid;
    for (const Rgba& pixel : picture.pixels) {
      if (pixel[3] > 0.5) solid.push_back(pixel[c]);
    }
    const float under = solid.empty() ? 0 : ranked(solid, 0.5);
    channels.push_back(plane_of([&](const Rgba& p) { return std::lerp(under, p[c], p[3]); }));
    const auto [low, high] = std::ranges::minmax(channels.back().values);
    brightest = std::max(brightest, high), variety = std::max(variety, high - low);
  }
  // One colour on nothing: the shape is all in the alpha.
  const Plane alpha = plane_of([](const Rgba& pixel) { return pixel[3]; });
  if (ranked(border_of(alpha), 0.5) < 0.5 && variety < 0.3) return {alpha};
  for (Plane& channel : channels) {
    for (float& value : channel.values) value /= brightest;
  }
  return channels;
}

// 1 in the middle of the picture, where people put the digit, and 0 at its border.
float centrality(const Plane& plane, int x, int y) {
  const auto hat = [](int at, int size) {
    return 1 - std::abs(static_cast<float>(2 * at + 1) / static_cast<float>(size) - 1);
  };
  const float inward = std::min(1.0F, 2 * std::min(hat(x, plane.width), hat(y, plane.height)));
  return inward * inward;
}

Plane distance_from_border(const Channels& channels) {
  Plane distance{channels[0].width, channels[0].height};
  for (const Plane& channel : channels) {
    const float border = ranked(border_of(channel), 0.5);
    distance = distance.with([&](int x, int y) {
      return std::max(distance.at(x, y), std::abs(channel.at(x, y) - border));
    });
  }
  return distance;
}

// How much sharp detail the middle of the picture has.
double detail_of(const Plane& plane) {
  double detail = 0;
  plane.for_each([&](int x, int y) {
    if (!plane.has(x + 1, y + 1)) return;
    const float dx = plane.at(x + 1, y) - plane.at(x, y), dy = plane.at(x, y + 1) - plane.at(x, y);
    detail += (dx * dx + dy * dy) * (dx * dx + dy * dy) * centrality(plane, x, y);
  });
  return detail;
}

// The picture with its dark strokes painted over, by the smallest brush that removes about as much
// detail as the largest. Shadows and tables are wider than that, so they stay.
std::pair<Plane, int> background_of(const Plane& plane) {
  const int largest = plane.side() / 5 + 1;
  const double detail = detail_of(plane), removable = detail - detail_of(closed(plane, largest));
  int radius = largest / 8 + 1;
  while (radius < largest && detail - detail_of(closed(plane, radius)) < 0.8 * removable)
    radius *= 2;
  radius = std::min(2 * radius, largest);  // strokes are wider where they meet
  return {closed(plane, radius), radius};
}

// How far each pixel is from its local background, in the channel that shows most. The strokes may
// be dark or light.
Plane stroke_contrast(Channels channels) {
  for (Plane& channel : channels) channel = channel.side() > 128 ? blurred(channel) : channel;
  const Plane& channel = *std::ranges::max_element(channels, {}, detail_of);
  const Plane nearby = local_median(channel, channel.side() / 4);
  const float overall = ranked(channel.values, 0.5);
  Plane best{0, 0};
  double most_evidence = -1;
  for (const float sign : {1.0F, -1.0F}) {
    const auto [paper, radius] =
        background_of(channel.with([&](int x, int y) { return sign * channel.at(x, y); }));
    const float quartile = ranked(channel.values, 0.5 - sign / 4);
    double evidence = 0;
    const Plane contrast = channel.with([&, &paper = paper](int x, int y) {
      const float depth = paper.at(x, y) - sign * channel.at(x, y);
      // The hole of a dark 0 is a light stroke too, but it has the colour of most other pixels.
      float unusual = std::min({depth, sign * (nearby.at(x, y) - channel.at(x, y)),
                                sign * (overall - channel.at(x, y))});
      // Light paper beside a large shadow does not have that colour, but is still not rare.
      unusual = std::min(unusual, std::max(unusual / 8, sign * (quartile - channel.at(x, y))));
      if (unusual > 0) evidence += unusual * unusual * unusual * centrality(channel, x, y);
      // Dark ink takes a share of the light that falls on it.
      return sign < 0 ? depth : depth / std::max(paper.at(x, y), 0.4F);
    });
    evidence /= radius;
    if (evidence > most_evidence) best = contrast, most_evidence = evidence;
  }
  return best;
}

// Takes away thin, straight lines that cross the whole picture: ruling, a frame, the edge of a
// table.
Plane without_lines(const Plane& ink) {
  constexpr int kSamples = 32;
  Plane rest = ink;
  std::vector<float> samples;
  for (const bool upright : {false, true}) {
    const int length = upright ? ink.height : ink.width, across = upright ? ink.width : ink.height;
    for (int start = -length / 8; start < across + length / 8; ++start) {
      for (int rise = -length / 8; rise <= length / 8; ++rise) {
        const auto point = [&](int along, int aside) {
          const int at = start + aside + rise * along / length;
          return upright ? std::pair(at, along) : std::pair(along, at);
        };
        samples.clear();
        for (int i = 0, faint = 0; i < kSamples && faint < 2; ++i) {
          const auto [x, y] = point(i * (length - 1) / (kSamples - 1), 0);
          if (!ink.has(x, y)) continue;
          samples.push_back(ink.at(x, y));
          faint += samples.back() < kLeastContrast ? 1 : 0;
          if (faint == 2) samples.clear();
        }
        if (samples.size() < kSamples / 2) continue;
        const float level = 1.25F * ranked(samples, 0.5);
        if (std::min(samples.front(), samples.back()) < level / 3) continue;  // it ends short
        const auto is_clear = [&](int aside) {
          int inked = 0;
          for (int i = 0; i < kSamples; ++i) {
            const auto [x, y] = point(i * length / kSamples, aside);
            inked += ink.at(x, y) > level / 2 ? 1 : 0;
          }
          return 2 * inked < kSamples;
        };
        if (!is_clear(ink.side() / 50 + 1) || !is_clear(-ink.side() / 50 - 1)) continue;
        for (int i = 0; i < 3 * length; ++i) {
          const auto [x, y] = point(i / 3, i % 3 - 1);
          if (ink.has(x, y)) rest(x, y) = std::min(rest(x, y), ink.at(x, y) - level);
        }
      }
    }
  }
  return rest.with([&](int x, int y) { return std::max(rest.at(x, y), 0.0F); });
}

struct Stroke : Mark {
  double mass = 0, central_mass = 0;
  float peak = 0;
  bool cut_off = false;
};

// The marks that stand out, the likeliest to be the digit first.
std::vector<Stroke> strokes_of(const Plane& ink, float level) {
  constexpr std::size_t kMostStrokes = 200;
  std::vector<Stroke> strokes;
  for (Mark& mark : marks_of(ink, level)) {
    Stroke stroke{std::move(mark)};
    const Box& box = stroke.box;
    stroke.cut_off = !ink.has(box.left - 1, box.top - 1) || !ink.has(box.right, box.bottom);
    for (const int pixel : stroke.pixels) {
      const float value = ink.values[pixel];
      stroke.mass += value;
      stroke.central_mass += value * centrality(ink, pixel % ink.width, pixel / ink.width) *
                             (stroke.cut_off ? 0.25 : 1);
      stroke.peak = std::max(stroke.peak, value);
    }
    strokes.push_back(std::move(stroke));
  }
  std::ranges::stable_sort(strokes, std::greater(), &Stroke::central_mass);
  strokes.resize(std::min(strokes.size(), kMostStrokes));
  return strokes;
}

// The main mark, and those near it, as where the pen was lifted.
std::optional<InkFigure> gather(Plane ink) {
  // The paper's grain shows in the pixels that are surely no ink: the fainter half, or the border.
  const std::vector<float> border = border_of(ink);
  const float floor = std::min(ranked(ink.values, 0.5), ranked(border, 0.5));
  const float grain = floor - std::min(ranked(ink.values, 0.1), ranked(border, 0.1));
  for (float& value : ink.values) value = std::max(value - floor, 0.0F);
  const Plane weighted =
      ink.with([&](int x, int y) { return ink.at(x, y) * centrality(ink, x, y); });
  const float strongest =
      ink.values[std::ranges::max_element(weighted.values) - weighted.values.begin()];
  if (strongest < std::max(kLeastContrast, 4 * grain)) return std::nullopt;
  std::vector<Stroke> others = strokes_of(ink, std::max(kInkLevel * strongest, 2.5F * grain));
  const Stroke main = others[0];
  std::erase_if(others, [&](const Stroke& other) {
    const bool surrounds = other.box.side() > main.box.side() &&
                           other.central_mass / other.mass < main.central_mass / main.mass / 2;
    return surrounds || other.mass < kSpeckShare * main.mass || other.peak < main.peak / 2 ||
           (other.cut_off && !main.cut_off);
  });

  const auto gap_x = [](const Box& a, const Box& b) {
    return std::max(a.left - b.right, b.left - a.right);
  };
  const bool several = std::ranges::any_of(others, [&](const Stroke& other) {
    return other.mass > main.mass / 4 && other.box.height() > 0.6 * main.box.height() &&
           std::max(gap_x(other.box, main.box),
                    std::max(other.box.top - main.box.bottom, main.box.top - other.box.bottom)) > 0;
  });
  Box box = main.box;
  std::vector<int> pixels;
  const auto is_near = [&](const Stroke& other) {  // a digit is taller than it is wide
    return gap_x(other.box, box) <= 0.12 * box.side() &&
           std::max(other.box.top - box.bottom, box.top - other.box.bottom) <= 0.25 * box.side();
  };
  for (auto next = others.begin(); next != others.end();
       next = std::ranges::find_if(others, is_near)) {
    box.include(next->box);
    pixels.insert(pixels.end(), next->pixels.begin(), next->pixels.end());
    others.erase(next);
  }

  // A pen presses unevenly, so most of the stroke counts as full ink. Its soft edge stays too.
  std::vector<float> values(pixels.size());
  std::ranges::transform(pixels, values.begin(), [&](int pixel) { return ink.values[pixel]; });
  const float full = ranked(values, 0.7);
  Plane kept{ink.width, ink.height};
  for (const int pixel : pixels) {
    for (int n = 0; n < 9; ++n) {
      const int x = pixel % ink.width + n % 3 - 1, y = pixel / ink.width + n / 3 - 1;
      if (ink.at(x, y) <= grain + 0.002F) continue;
      kept(x, y) = std::min(ink.at(x, y) / full, 1.0F);
      box.include({x, y, x + 1, y + 1});
    }
  }
  return InkFigure{cropped(kept, box), main.cut_off, several};
}

// The inside of the largest mark if that is a rectangle, filled or not, such as a plot on its page.
std::optional<Box> frame_in(const Channels& channels) {
  const Plane distance = distance_from_border(channels);
  const std::vector<Mark> marks = marks_of(distance, kInkLevel * std::ranges::max(distance.values));
  if (marks.empty()) return std::nullopt;
  const Mark& mark = *std::ranges::max_element(
      marks, {}, [](const Mark& one) { return one.box.width() * one.box.height(); });
  std::vector<int> rows(distance.height), columns(distance.width);
  for (const int pixel : mark.pixels)
    ++rows[pixel / distance.width], ++columns[pixel % distance.width];
  // From the first line that is nearly full to the last; a plot's ticks stick out a little.
  const auto extent = [](const std::vector<int>& counts, int full) {
    const auto is_full = [&](int count) { return count > 0.85 * full; };
    return std::pair(
        static_cast<int>(std::ranges::find_if(counts, is_full) - counts.begin()),
        static_cast<int>(counts.rend() - std::find_if(counts.rbegin(), counts.rend(), is_full)));
  };
  const auto [left, right] = extent(columns, mark.box.height());
  const auto [top, bottom] = extent(rows, mark.box.width());
  const Box inside{left + 1, top + 1, right - 1, bottom - 1};
  if (inside.width() < std::max(8.0, 0.85 * mark.box.width()) ||
      inside.height() < std::max(8.0, 0.85 * mark.box.height()))
    return std::nullopt;
  return inside;
}

// Lines and frames may be the digit's own strokes, in a picture that is cropped to it. So they are
// left out only if a figure then remains that is clear of the border.
std::optional<InkFigure> find_strokes(const Channels& channels, int frames) {
  if (const std::optional<Box> inside = frames > 0 ? frame_in(channels) : std::nullopt) {
    Channels inner;
    for (const Plane& channel : channels) inner.push_back(cropped(channel, *inside));
    std::optional<InkFigure> figure = find_strokes(inner, frames - 1);
    if (figure && !figure->cut_off && 5 * figure->ink.side() > inner[0].side()) return figure;
  }
  const Plane ink = stroke_contrast(channels);
  std::optional<InkFigure> figure = gather(without_lines(ink));
  if (figure && !figure->cut_off && 20 * figure->ink.side() > ink.side()) return figure;
  return gather(ink);
}

}  // namespace

std::optional<InkFigure> find_figure(const Picture& picture, bool solid) {
  const Channels channels = channels_of(picture);
  return solid ? gather(distance_from_border(channels)) : find_strokes(channels, 2);
}

}  // namespace mnisttrain
