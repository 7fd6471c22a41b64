// Two kinds of chart that version 0.1.0 offered, and that the report does not use.
#include <algorithm>

#include "experiments/report/frame.h"

namespace mnisttrain {
namespace {

// A line of text for each row, and under it what `draw` puts at that height.
void draw_chart_rows(Frame& frame, const std::vector<ChartRow>& rows, const auto& draw) {
  for (const ChartRow& row : rows) {
    frame.write(row.label + ": " + row.note, "ink");
    draw(row, frame.y + 7);
    frame.y += Svg::kLineHeight;
  }
}

}  // namespace

// A dot and its range for each row.
Figure range_chart(const ChartTitle& title, const Axis& axis, const std::vector<ChartRow>& rows) {
  std::vector<double> values;
  for (const ChartRow& row : rows) values.insert(values.end(), {row.low, row.high});
  return draw_figure(title, [&](Frame& frame) {
    const Scale scale(axis, values, frame.width);
    const double top = frame.y;
    draw_chart_rows(frame, rows, [&](const ChartRow& row, double y) {
      frame.svg.line({scale(row.low), y}, {scale(row.high), y}, "rule");
      frame.svg.marker({scale(row.value), y}, row.series, row.estimate);
    });
    frame.draw_x_axis(axis, scale.ticks(70), top, scale);
  });
}

// A whole bar for each row, filled up to its value.
Figure share_chart(const ChartTitle& title, const std::string& axis_name,
                   const std::vector<ChartRow>& rows) {
  return draw_figure(title, [&](Frame& frame) {
    const auto scale = [&](double share) { return std::clamp(share, 0.0, 1.0) * frame.width; };
    const double top = frame.y;
    draw_chart_rows(frame, rows, [&](const ChartRow& row, double y) {
      frame.svg.bar({0, y - 7}, frame.width, 14, -1);
      frame.svg.bar({0, y - 7}, scale(row.value), 14, row.series);
    });
    frame.draw_x_axis(percent_axis(axis_name), {0, 0.25, 0.5, 0.75, 1}, top, scale);
  });
}

}  // namespace mnisttrain
