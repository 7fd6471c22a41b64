#include "models/weight_images.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/arithmetic.h"
#include "support/timing.h"

namespace mnisttrain {
namespace {

constexpr int kTargetSide = 1400;  // pictures are enlarged up to about this many pixels
constexpr int kMaxSide = 2048;     // and beyond this many, they show a part of the weights
constexpr Colour kBackground{70, 70, 74};

class DivergingScale {
 public:
  // The ends are at the 99.5th percentile of the magnitudes, so a few outliers cannot wash it out.
  explicit DivergingScale(Operand weights) {
    const std::int64_t cells = std::int64_t{weights.rows} * weights.cols;
    std::vector<double> sample;
    for (std::int64_t cell = 0; cell < cells; cell += cells / 100000 | 1) {
      const float weight =
          weights(static_cast<int>(cell / weights.cols), static_cast<int>(cell % weights.cols));
      sample.push_back(std::isfinite(weight) ? std::abs(weight) : 0);
    }
    end_ = std::max(quantile(sample, 0.995), 1e-30);
  }

  Colour operator()(float weight) const {
    if (std::isnan(weight)) return kBackground;
    constexpr std::array<Colour, 5> kStops{
        {{20, 60, 140}, {95, 160, 210}, {250, 250, 250}, {235, 125, 95}, {150, 15, 35}}};
    const double position = 2 + 2 * std::clamp(weight / end_, -1.0, 1.0);
    const int stop = std::min(static_cast<int>(position), 3);
    const auto mix = [&](std::uint8_t Colour::*channel) {
      return static_cast<std::uint8_t>(std::lround(
          std::lerp(kStops[stop].*channel, kStops[stop + 1].*channel, position - stop)));
    };
    return {mix(&Colour::red), mix(&Colour::green), mix(&Colour::blue)};
  }

 private:
  double end_;
};

}  // namespace

Canvas draw_tiles(Operand weights, int image_width, std::optional<int> first_label) {
  const int image_height = weights.rows / image_width;
  const int side = std::max(image_width, image_height);
  const int most_across = std::max(1, kMaxSide / (side + 2));
  const int tiles = std::min(weights.cols, most_across * most_across);
  const int across =
      tiles <= 10 ? std::min(tiles, 5) : static_cast<int>(std::ceil(std::sqrt(tiles)));
  const int zoom = std::clamp(kTargetSide / (across * side), 1, 6);
  const int gap = zoom + 1;
  const int caption_width =
      first_label ? Canvas::text_width(std::to_string(*first_label + tiles)) : 0;
  const int caption_height = first_label ? Canvas::kTextHeight + 4 : 0;
  const int pitch_x = std::max(image_width * zoom, caption_width) + gap;
  const int pitch_y = caption_height + image_height * zoom + gap;

  const DivergingScale scale(weights);
  Canvas image(across * pitch_x + gap, ceil_div(tiles, across) * pitch_y + gap, kBackground);
  for (int tile = 0; tile < tiles; ++tile) {
    const int left = gap + tile % across * pitch_x;
    const int top = gap + tile / across * pitch_y + caption_height;
    if (first_label)
      image.text(left, top - caption_height + 2, std::to_string(*first_label + tile),
                 {250, 250, 250});
    for (int i = 0; i < weights.rows; ++i) {
      image.fill(left + i % image_width * zoom, top + i / image_width * zoom, zoom, zoom,
                 scale(weights(i, tile)));
    }
  }
  return image;
}

Canvas draw_heat_map(Operand weights) {
  const int inputs = std::min(weights.rows, kMaxSide);
  const int outputs = std::min(weights.cols, kMaxSide);
  const int cell_width = std::clamp(kTargetSide / inputs, 1, 16);
  const int cell_height = std::clamp(kTargetSide / outputs, 1, 16);
  const DivergingScale scale(weights);
  Canvas image(inputs * cell_width, outputs * cell_height, kBackground);
  for (int i = 0; i < inputs; ++i) {
    for (int j = 0; j < outputs; ++j) {
      image.fill(i * cell_width, j * cell_height, cell_width, cell_height, scale(weights(i, j)));
    }
  }
  return image;
}

std::vector<Path> write_weight_images(const Model& model, int image_width, int first_label,
                                      const Path& folder, const std::string& suffix) {
  const int layers = model.architecture.layers();
  std::vector<Path> paths;
  for (int l = 0; l < layers; ++l) {
    const Canvas image = l > 0
                             ? draw_heat_map(model.weights(l))
                             : draw_tiles(model.weights(l), image_width,
                                          layers == 1 ? std::optional(first_label) : std::nullopt);
    paths.push_back(folder / fmt::format("layer{}{}.png", l + 1, suffix));
    image.write_png(paths.back());
  }
  return paths;
}

}  // namespace mnisttrain
