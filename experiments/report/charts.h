// The report's kinds of chart. Every label has a row or a column of its own, sized from its text,
// so none can overlap another.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "experiments/report/document.h"
#include "experiments/report/svg.h"

namespace mnisttrain {

struct ChartTitle {
  std::string kind;  // for the name of its file
  std::string title, subtitle;
};

struct Axis {
  std::string name;
  bool logarithmic;
  std::function<std::string(double)> format;
};

Axis seconds_axis(const std::string& name);
Axis count_axis(const std::string& name);  // logarithmic
Axis percent_axis(const std::string& name);

struct ChartRow {
  std::string label, note;  // to its left and right
  double value, low, high;
  int series;
  bool estimate;
};

// A dot and its range for each row.
Figure range_chart(const ChartTitle& title, const Axis& axis, const std::vector<ChartRow>& rows);

// A whole bar for each row, filled up to its value.
Figure share_chart(const ChartTitle& title, const std::string& axis_name,
                   const std::vector<ChartRow>& rows);

inline constexpr int kGuide = -1;

struct Series {
  std::string label;
  int style;  // its colour and marker; kGuide for a grey, dashed line without markers
  std::vector<Point> points;
  std::vector<bool> estimates;  // which are drawn hollow; empty for none
};

Figure line_chart(const ChartTitle& title, const Axis& x, const Axis& y,
                  std::vector<Series> series);

}  // namespace mnisttrain
