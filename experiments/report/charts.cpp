#include "experiments/report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "experiments/report/frame.h"
#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr double kPlotHeight = 260;

// A round value needs no trailing zeros.
std::string without_zeros(std::string text) {
  const std::size_t point = text.find('.');
  if (point == std::string::npos) return text;
  const std::size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
  const std::size_t last = text.find_last_not_of('0', end - 1);
  const std::size_t keep = last == point ? point : last + 1;
  return text.erase(keep, end - keep);
}

// For a terminal: a row for each series, and a column for each of `xs`.
std::string lines_as_text(const Axis& x, const Axis& y, const std::vector<Series>& series,
                          const std::vector<double>& xs) {
  Table table{{fmt::format("{} at {}", y.name, x.name)}};
  for (const double value : xs) table.headings.push_back('>' + x.format(value));
  for (const Series& one : series) {
    std::vector<std::string>& row = table.rows.emplace_back(xs.size() + 1);
    row[0] = one.label;
    for (std::size_t p = 0; p < one.points.size(); ++p) {
      row[1 + (std::ranges::find(xs, one.points[p].x) - xs.begin())] =
          (one.estimates[p] ? "~" : "") + y.format(one.points[p].y);
    }
  }
  return table.text();
}

}  // namespace

Axis seconds_axis(const std::string& name) {
  return {name, true, [](double x) { return without_zeros(format_seconds(x)); }};
}
Axis count_axis(const std::string& name) {
  return {name, true, [](double x) { return without_zeros(format_number(x)); }};
}
Axis percent_axis(const std::string& name) {
  return {name, false, [](double x) { return without_zeros(fmt::format("{:.2f}%", 100 * x)); }};
}

Figure line_chart(const ChartTitle& title, const Axis& x, const Axis& y,
                  std::vector<Series> series) {
  std::vector<double> xs;
  std::vector<double> ys;
  bool any_estimate = false;
  for (Series& one : series) {
    one.estimates.resize(one.points.size());
    any_estimate |= std::ranges::count(one.estimates, true) > 0;
    for (const Point& point : one.points) xs.push_back(point.x), ys.push_back(point.y);
  }
  std::ranges::sort(xs);
  xs.erase(std::unique(xs.begin(), xs.end()), xs.end());
  const Scale y_scale(y, ys, kPlotHeight);
  const std::vector<double> y_ticks = y_scale.ticks(30);
  double left = 0;
  for (const double tick : y_ticks) left = std::max(left, Svg::width_of(y.format(tick)));
  left += 8;

  Figure figure = draw_figure(title, [&](Frame& frame) {
    for (const Series& one : series) {
      const Point key = frame.add_key(one.label);
      frame.svg.curve({{key.x - 9, key.y}, {key.x + 9, key.y}}, one.style, one.style == kGuide);
      if (one.style != kGuide) frame.svg.marker(key, one.style, false);
    }
    if (any_estimate) frame.svg.marker(frame.add_key("an estimate"), kGuide, true);
    frame.end_keys();
    frame.write("↑ " + y.name + (y.logarithmic ? " (log scale)" : ""), "faint");

    const double top = frame.y + 4;
    const Scale x_scale(x, xs, frame.width - left);
    const auto place = [&](Point p) {
      return Point{left + x_scale(p.x), top + kPlotHeight - y_scale(p.y)};
    };
    for (const double tick : y_ticks) {
      const double level = place({xs[0], tick}).y;
      frame.svg.line({left, level}, {frame.width, level}, "grid");
      if (level > top + 4 && level < top + kPlotHeight - 8)
        frame.svg.text({left - 6, level}, y.format(tick), Anchor::kEnd, "faint");
    }
    // Where the x values are settings, such as batch sizes, they make the best ticks.
    const bool settings = xs.size() <= 12 && std::ranges::all_of(xs, [](double value) {
                            return value == std::round(value);
                          });
    frame.y = top + kPlotHeight;
    frame.draw_x_axis(x, settings ? xs : x_scale.ticks(60), top,
                      [&](double value) { return left + x_scale(value); });
    for (const Series& one : series) {
      std::vector<Point> points(one.points.size());
      std::ranges::transform(one.points, points.begin(), place);
      frame.svg.curve(points, one.style, one.style == kGuide);
      for (std::size_t p = 0; p < points.size() && one.style != kGuide; ++p)
        frame.svg.marker(points[p], one.style, one.estimates[p]);
    }
  });
  if (title.in_terminal) figure.text = lines_as_text(x, y, series, xs);
  return figure;
}

}  // namespace mnisttrain
