#include "experiments/report/svg.h"

#include <fmt/format.h>

#include <array>

namespace mnisttrain {
namespace {

constexpr const char* kStyle =
    ".chart{font:13px "
    "system-ui,sans-serif;--page:#fff;--ink:#1f2328;--faint:#656d76;--grid:#e4e8ec}"
    "@media(prefers-color-scheme:dark){.chart{--page:#0d1117;--ink:#e6edf3;--faint:#9198a1;--grid:#"
    "272d35}}"
    ".chart .page{fill:var(--page)}.chart .ink{fill:var(--ink)}.chart .faint{fill:var(--faint)}"
    ".chart .title{fill:var(--ink);font-weight:600}"
    ".chart .grid{stroke:var(--grid)}.chart .rule{stroke:var(--ink)}";

// Mid tones, which stand out from both backgrounds. With four marker shapes, 36 series differ.
const char* colour(int series) {
  constexpr std::array kColours{"#3b82d6", "#e8782a", "#2ea05a", "#d9485f", "#9267d1",
                                "#1aa6b0", "#c39b17", "#d869b7", "#96705b"};
  return series < 0 ? "#8c959f" : kColours[series % kColours.size()];
}

}  // namespace

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&' || c == '"' || c == '\'') {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;  // XML forbids control characters
    }
  }
  return escaped;
}

double Svg::width_of(std::string_view text) {
  double width = 0;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool narrow = std::string_view(" ,.:;ijlt-").find(c) != std::string_view::npos;
    const bool wide =
        (c >= 'A' && c <= 'Z') || c == 'm' || c == 'w' || c == '%' || c == '~' || byte >= 0xc0;
    if ((byte & 0xc0) != 0x80) width += narrow ? 5 : wide ? 12.5 : 8.4;
  }
  return width;
}

void Svg::text(Point at, std::string_view text, Anchor anchor, const char* style) {
  constexpr std::array kAnchors{"", R"( text-anchor="middle")", R"( text-anchor="end")"};
  body_ += fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" class=\"{}\"{}>{}</text>\n", at.x,
                       at.y + 4.5, style, kAnchors[static_cast<int>(anchor)], escape_markup(text));
}

void Svg::line(Point from, Point to, const char* style) {
  body_ += fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" class=\"{}\"/>\n", from.x, from.y,
                       to.x, to.y, style);
}

void Svg::bar(Point corner, double width, double height, int series) {
  body_ += fmt::format(
      "<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\" fill=\"{}\"/>\n",
      corner.x, corner.y, width, height, colour(series));
}

void Svg::curve(const std::vector<Point>& points, int series, bool dashed) {
  if (points.size() < 2) return;
  std::string path;
  for (const Point& point : points)
    path += fmt::format("{}{:.1f} {:.1f}", path.empty() ? 'M' : 'L', point.x, point.y);
  body_ += fmt::format("<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2\"{}/>\n", path,
                       colour(series), dashed ? R"( stroke-dasharray="5 4")" : "");
}

void Svg::marker(Point at, int series, bool hollow) {
  constexpr std::array kShapes{"m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0", "m-3-3h6v6h-6z",
                               "m0-4l4 7h-8z", "m0-4.2l4.2 4.2-4.2 4.2-4.2-4.2z"};
  body_ +=
      fmt::format("<path d=\"M{:.1f} {:.1f}{}\" stroke=\"{}\" stroke-width=\"1.5\" {}/>\n", at.x,
                  at.y, kShapes[series < 0 ? 0 : series % kShapes.size()], colour(series),
                  hollow ? R"(class="page")" : fmt::format("fill=\"{}\"", colour(series)));
}

std::string Svg::finish(double width, double height, std::string_view title) const {
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" role=\"img\" width=\"{0:.0f}\" "
      "height=\"{1:.0f}\" viewBox=\"0 0 {0:.0f} {1:.0f}\">\n"
      "<title>{2}</title>\n<style>{3}</style>\n<rect width=\"100%\" height=\"100%\" "
      "class=\"page\"/>\n{4}</svg>\n",
      width, height, escape_markup(title), kStyle, body_);
}

}  // namespace mnisttrain
