// What the kinds of chart share: scales, and a frame that is filled from the top down.
#pragma once

#include "experiments/report/charts.h"

namespace mnisttrain {

// The least of 1, 2 or 5 times a power of ten that is no less than `least`.
double round_step(double least);

// Maps values to pixels from 0 to `length`, with some room at both ends.
class Scale {
 public:
  Scale(const Axis& axis, const std::vector<double>& values, double length);

  double operator()(double value) const { return (warp(value) - low_) / (high_ - low_) * length_; }

  std::vector<double> ticks(double spacing) const;  // at least `spacing` pixels apart

 private:
  double warp(double value) const;

  bool logarithmic_;
  double length_, low_, high_;
};

using Placement = std::function<double(double value)>;  // from a value to its x

class Frame {
 public:
  static constexpr double kWide = 860, kNarrow = 346;

  explicit Frame(double pixels) : width(pixels) {}

  // Wraps the text into lines, and moves down past them.
  void write(const std::string& text, const char* style);

  // Adds a label to the legend, and returns where to draw its symbol.
  Point add_key(const std::string& label);
  void end_keys();

  // On the present line. A label that has no room is left out.
  void label_ticks(const Axis& axis, const std::vector<double>& ticks, const Placement& x_of);

  // Below a plot that reaches from `top` to here: its grid, its labels and its name.
  void draw_x_axis(const Axis& axis, const std::vector<double>& ticks, double top,
                   const Placement& x_of);

  Svg svg;
  double width;
  double y = 6;  // all above it is taken

 private:
  double key_x_ = 0;
};

// Calls `draw` for each width, on a frame that has the title.
Figure draw_figure(const ChartTitle& title, const std::function<void(Frame&)>& draw);

}  // namespace mnisttrain
