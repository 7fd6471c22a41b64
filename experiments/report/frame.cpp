#include "experiments/report/frame.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace mnisttrain {

double round_step(double least) {
  const double unit = std::pow(10, std::floor(std::log10(least)));
  return unit * (least <= 2 * unit ? 2 : least <= 5 * unit ? 5 : 10);
}

Scale::Scale(const Axis& axis, const std::vector<double>& values, double length)
    : logarithmic_(axis.logarithmic),
      length_(length),
      low_(warp(std::ranges::min(values))),
      high_(warp(std::ranges::max(values))) {
  const double least_span = logarithmic_ ? 0.7 : 0.004;
  const double padding = std::max(0.04 * (high_ - low_), (least_span - (high_ - low_)) / 2);
  low_ -= padding;
  high_ += padding;
}

double Scale::warp(double value) const { return logarithmic_ ? std::log10(value) : value; }

std::vector<double> Scale::ticks(double spacing) const {
  const double least_step = (high_ - low_) * spacing / length_;
  std::vector<double> all;
  if (logarithmic_) {
    const std::vector<double> multiples = least_step < 0.3    ? std::vector<double>{1, 2, 5}
                                          : least_step < 0.47 ? std::vector<double>{1, 3}
                                                              : std::vector<double>{1};
    for (int decade = static_cast<int>(std::floor(low_)); decade <= high_;
         decade += static_cast<int>(std::ceil(least_step))) {
      for (const double multiple : multiples) all.push_back(multiple * std::pow(10, decade));
    }
  } else {
    const double step = round_step(least_step);
    for (int i = 0; (std::ceil(low_ / step) + i) * step <= high_; ++i)
      all.push_back((std::ceil(low_ / step) + i) * step + 0.0);
  }
  std::erase_if(all, [&](double tick) { return warp(tick) < low_ || warp(tick) > high_; });
  return all;
}

void Frame::write(const std::string& text, const char* style) {
  const double room = style == std::string_view("title") ? width / 1.1 : width;  // bold is wider
  std::vector<std::string> lines;
  for (const std::string& word : split(text, ' ')) {
    if (!lines.empty() && Svg::width_of(lines.back() + ' ' + word) <= room) {
      lines.back() += ' ' + word;
    } else if (!word.empty()) {
      lines.push_back(Svg::shortened(word, room));
    }
  }
  for (const std::string& line : lines) {
    svg.text({0, y + Svg::kLineHeight / 2}, line, Anchor::kStart, style);
    y += Svg::kLineHeight;
  }
}

Point Frame::add_key(const std::string& label) {
  constexpr double kSymbol = 24;
  const std::string text = Svg::shortened(label, width - kSymbol);
  if (key_x_ + kSymbol + Svg::width_of(text) > width) key_x_ = 0, y += Svg::kLineHeight;
  const Point symbol{key_x_ + 10, y + Svg::kLineHeight / 2};
  svg.text({key_x_ + kSymbol, symbol.y}, text);
  key_x_ += kSymbol + Svg::width_of(text) + 4;
  return symbol;
}

void Frame::end_keys() { y += Svg::kLineHeight + 6; }

void Frame::label_ticks(const Axis& axis, const std::vector<double>& ticks, const Placement& x_of) {
  double taken = 0;
  for (const double tick : ticks) {
    const std::string label = tick == 0 ? "0" : axis.format(tick);
    const double half = Svg::width_of(label) / 2;
    const double x = std::max(half, std::min(x_of(tick), width - half));
    if (x - half < taken) continue;
    svg.text({x, y + Svg::kLineHeight / 2}, label, Anchor::kMiddle, "faint");
    taken = x + half + 4;
  }
  y += Svg::kLineHeight;
}

void Frame::draw_x_axis(const Axis& axis, const std::vector<double>& ticks, double top,
                        const Placement& x_of) {
  for (const double tick : ticks) svg.line({x_of(tick), top}, {x_of(tick), y}, "grid");
  y += 2;
  label_ticks(axis, ticks, x_of);
  svg.text({width, y + Svg::kLineHeight / 2},
           Svg::shortened(axis.name + (axis.logarithmic ? " (log scale) →" : " →"), width),
           Anchor::kEnd, "faint");
  y += Svg::kLineHeight;
}

Figure draw_figure(const ChartTitle& title, const std::function<void(Frame&)>& draw) {
  const auto at_width = [&](double width) {
    Frame frame(width);
    frame.write(title.title, "title");
    frame.write(title.subtitle, "faint");
    frame.y += 4;
    draw(frame);
    return frame.svg.finish(width, frame.y + 6, title.title);
  };
  return {title.kind, title.title, at_width(Frame::kWide), at_width(Frame::kNarrow)};
}

}  // namespace mnisttrain
