#include "experiments/report/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/text.h"

namespace mnisttrain {
namespace {

constexpr double kMargin = 12;
constexpr double kPlotTop = 66;
constexpr double kPlotWidth = 520;
constexpr double kPlotHeight = 300;
constexpr double kRowHeight = 24;

// Maps values to pixels, and picks ticks that are at least `spacing` pixels apart.
class Scale {
 public:
  Scale(const Axis& axis, const std::vector<double>& values, double length)
      : axis_(axis), length_(length) {
    low_ = warp(std::ranges::min(values));
    high_ = warp(std::ranges::max(values));
    const double least_span = axis.logarithmic ? 0.7 : 0.004;
    const double padding = std::max(0.04 * (high_ - low_), (least_span - (high_ - low_)) / 2);
    low_ -= padding;
    high_ += padding;
  }

  double operator()(double value) const { return (warp(value) - low_) / (high_ - low_) * length_; }

  std::vector<double> ticks(double spacing) const {
    const double least_step = (high_ - low_) * spacing / length_;
    std::vector<double> all;
    if (axis_.logarithmic) {
      const std::vector<double> multiples = least_step < 0.3    ? std::vector<double>{1, 2, 5}
                                            : least_step < 0.47 ? std::vector<double>{1, 3}
                                                                : std::vector<double>{1};
      for (int decade = static_cast<int>(std::floor(low_)); decade <= high_;
           decade += static_cast<int>(std::ceil(least_step))) {
        for (const double multiple : multiples) all.push_back(multiple * std::pow(10, decade));
      }
    } else {
      const double unit = std::pow(10, std::floor(std::log10(least_step)));
      const double step = unit * (least_step <= 2 * unit ? 2 : least_step <= 5 * unit ? 5 : 10);
      for (int i = 0; (std::ceil(low_ / step) + i) * step <= high_; ++i)
        all.push_back((std::ceil(low_ / step) + i) * step + 0.0);
    }
    std::erase_if(all, [&](double tick) { return warp(tick) < low_ || warp(tick) > high_; });
    return all;
  }

  // Whether labels at these values, centred, keep clear of each other.
  bool has_room_for(const std::vector<double>& sorted) const {
    const auto half = [&](double value) { return Svg::width_of(axis_.format(value)) / 2 + 3; };
    return std::ranges::adjacent_find(sorted, [&](double a, double b) {
             return (*this)(a) + half(a) > (*this)(b)-half(b);
           }) == sorted.end();
  }

 private:
  double warp(double value) const { return axis_.logarithmic ? std::log10(value) : value; }

  const Axis& axis_;
  double length_, low_, high_;
};

double widest(const auto& items, const auto& text_of) {
  double width = 0;
  for (const auto& item : items) width = std::max(width, Svg::width_of(std::invoke(text_of, item)));
  return width;
}

// A plot area with a title above it and an x axis below.
struct Frame {
  Svg svg;
  double left, height;

  void draw_x_axis(const Axis& axis, const std::vector<double>& ticks,
                   const std::function<double(double)>& scale) {
    const double bottom = kPlotTop + height;
    for (const double tick : ticks) {
      svg.line({left + scale(tick), kPlotTop}, {left + scale(tick), bottom}, "grid");
      svg.text({left + scale(tick), bottom + 12}, axis.format(tick), Anchor::kMiddle, "faint");
    }
    svg.text({left + kPlotWidth / 2, bottom + 32},
             axis.name + (axis.logarithmic ? " (log scale)" : ""), Anchor::kMiddle, "faint");
  }

  Figure finish(const ChartTitle& title, double right_width) {
    svg.text({kMargin, 16}, title.title, Anchor::kStart, "title");
    svg.text({kMargin, 16 + Svg::kLineHeight}, title.subtitle, Anchor::kStart, "faint");
    const double width = std::max({left + kPlotWidth + std::max(right_width, 30.0),
                                   kMargin + 1.1 * Svg::width_of(title.title),
                                   kMargin + Svg::width_of(title.subtitle)});
    return {title.kind, title.title,
            svg.finish(width + kMargin, kPlotTop + height + 48, title.title)};
  }
};

Figure row_chart(const ChartTitle& title, const std::vector<ChartRow>& rows,
                 const std::function<void(Frame&)>& draw_axis,
                 const std::function<void(Frame&, const ChartRow&, double y)>& draw_row) {
  Frame frame{{},
              kMargin + widest(rows, &ChartRow::label) + 10,
              kRowHeight * static_cast<double>(rows.size())};
  draw_axis(frame);
  double y = kPlotTop + kRowHeight / 2;
  for (const ChartRow& row : rows) {
    frame.svg.text({frame.left - 10, y}, row.label, Anchor::kEnd);
    frame.svg.text({frame.left + kPlotWidth + 10, y}, row.note);
    draw_row(frame, row, y);
    y += kRowHeight;
  }
  return frame.finish(title, 10 + widest(rows, &ChartRow::note));
}

// A round value needs no trailing zeros.
std::string without_zeros(std::string text) {
  const std::size_t point = text.find('.');
  if (point == std::string::npos) return text;
  const std::size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
  const std::size_t last = text.find_last_not_of('0', end - 1);
  const std::size_t keep = last == point ? point : last + 1;
  return text.erase(keep, end - keep);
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

Figure range_chart(const ChartTitle& title, const Axis& axis, const std::vector<ChartRow>& rows) {
  std::vector<double> values;
  for (const ChartRow& row : rows) values.insert(values.end(), {row.low, row.high});
  const Scale scale(axis, values, kPlotWidth);
  return row_chart(
      title, rows, [&](Frame& frame) { frame.draw_x_axis(axis, scale.ticks(70), scale); },
      [&](Frame& frame, const ChartRow& row, double y) {
        frame.svg.line({frame.left, y}, {frame.left + kPlotWidth, y}, "grid");
        frame.svg.line({frame.left + scale(row.low), y}, {frame.left + scale(row.high), y}, "rule");
        for (const double end : {row.low, row.high})
          frame.svg.line({frame.left + scale(end), y - 7}, {frame.left + scale(end), y + 7},
                         "rule");
        frame.svg.marker({frame.left + scale(row.value), y}, row.series, row.estimate);
      });
}

Figure share_chart(const ChartTitle& title, const std::string& axis_name,
                   const std::vector<ChartRow>& rows) {
  const auto scale = [](double share) { return std::clamp(share, 0.0, 1.0) * kPlotWidth; };
  return row_chart(
      title, rows,
      [&](Frame& frame) {
        frame.draw_x_axis(percent_axis(axis_name), {0, 0.25, 0.5, 0.75, 1}, scale);
      },
      [&](Frame& frame, const ChartRow& row, double y) {
        frame.svg.bar({frame.left, y - 7}, kPlotWidth, 14, -1);
        frame.svg.bar({frame.left, y - 7}, scale(row.value), 14, row.series);
      });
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
  const double height =
      std::max(kPlotHeight, Svg::kLineHeight * static_cast<double>(series.size() + 1));
  const Scale x_scale(x, xs, kPlotWidth);
  const Scale y_scale(y, ys, height);
  const std::vector<double> y_ticks = y_scale.ticks(30);
  Frame frame{{}, kMargin + widest(y_ticks, y.format) + 8, height};
  const auto place = [&](Point p) {
    return Point{frame.left + x_scale(p.x), kPlotTop + height - y_scale(p.y)};
  };

  // Where the x values are settings, such as batch sizes, they make the best ticks.
  std::ranges::sort(xs);
  xs.erase(std::unique(xs.begin(), xs.end()), xs.end());
  const bool settings =
      std::ranges::all_of(xs, [](double value) { return value == std::round(value); });
  frame.draw_x_axis(x, settings && x_scale.has_room_for(xs) ? xs : x_scale.ticks(70), x_scale);
  frame.svg.text({kMargin, kPlotTop - 13}, y.name + (y.logarithmic ? " (log scale)" : ""),
                 Anchor::kStart, "faint");
  for (const double tick : y_ticks) {
    const double level = place({xs[0], tick}).y;
    frame.svg.line({frame.left, level}, {frame.left + kPlotWidth, level}, "grid");
    if (level > kPlotTop + 4 && level < kPlotTop + height - 5)
      frame.svg.text({frame.left - 8, level}, y.format(tick), Anchor::kEnd, "faint");
  }

  // The legend is in the order of the curves' right ends.
  std::vector<int> order(series.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return series[i].points.back().y; });
  Point key{frame.left + kPlotWidth + 24, kPlotTop + Svg::kLineHeight / 2};
  for (const int i : order) {
    const Series& one = series[i];
    const bool guide = one.style == kGuide;
    std::vector<Point> points(one.points.size());
    std::ranges::transform(one.points, points.begin(), place);
    frame.svg.curve(points, one.style, guide);
    for (std::size_t p = 0; p < points.size() && !guide; ++p)
      frame.svg.marker(points[p], one.style, one.estimates[p]);
    frame.svg.curve({{key.x - 10, key.y}, {key.x + 10, key.y}}, one.style, guide);
    if (!guide) frame.svg.marker(key, one.style, false);
    frame.svg.text({key.x + 16, key.y}, one.label);
    key.y += Svg::kLineHeight;
  }
  const std::string hollow = any_estimate ? "hollow: an estimate" : "";
  if (any_estimate) frame.svg.text({key.x + 16, key.y}, hollow, Anchor::kStart, "faint");
  return frame.finish(title, 40 + std::max(widest(series, &Series::label), Svg::width_of(hollow)));
}

}  // namespace mnisttrain
