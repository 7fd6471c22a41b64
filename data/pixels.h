// From the numbers in a file to the bytes that are trained on.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace mnisttrain {

// The numbers that become the bytes 0 and 255. The usual scale also takes a file from 0 to 1.
struct PixelScale {
  double low = 0, high = 255;

  bool operator==(const PixelScale&) const = default;
  bool usual() const { return *this == PixelScale(); }
};

// Fewer pixels than this may well be dark by chance, so they do not show their range.
inline constexpr std::size_t kFewPixels = 512;

// Collects pixels that arrive as numbers, on a scale that may show only at the end. It keeps a byte
// for each, and also the number for as long as the bytes could not be scaled afresh.
class PixelCollector {
 public:
  PixelCollector() = default;

  // Without a scale, it chooses one.
  explicit PixelCollector(const std::optional<PixelScale>& scale)
      : scale_(scale.value_or(PixelScale())), choosing_(!scale) {}

  static bool accepts(double value) { return value >= 0 && value <= 255; }  // on the usual scale

  void reserve(std::size_t count) { bytes_.reserve(count); }

  // `where` is called only for a value that a message may have to name.
  void add(double value, const auto& where) {
    if (!(value >= low_ && value <= high_) || (whole_ && value != static_cast<int>(value)))
      widen(value, where());
    outside_ += value < least_ || value > most_ ? 1 : 0;
    above_one_ += value > kOne ? 1 : 0;
    fractions_ += value > 0 && value < 1 ? 1 : 0;
    sum_ += value, squares_ += value * value;
    if (keeps_values_) values_.push_back(static_cast<float>(value));
    bytes_.push_back(to_byte(value));
  }

  // For a pixel that the caller kept aside, once the scale is known.
  std::uint8_t to_byte(double value) const {
    const double scaled = !scale_.usual() ? 255 * (value - scale_.low) / (scale_.high - scale_.low)
                          : high_ > kOne  ? value
                                          : 255 * value;
    return static_cast<std::uint8_t>(static_cast<int>(2 * std::clamp(scaled, 0.0, 255.0) + 1) / 2);
  }

  // Settles the scale. Refuses stray values that would spoil it, and data far off a given one.
  std::vector<std::uint8_t> take();
  PixelScale scale() const { return scale_; }

 private:
  static constexpr double kOne = 1.001;  // allows for rounding

  void widen(double value, const std::string& where);
  bool fills_usual_scale() const;
  void refuse_misfits() const;

  PixelScale scale_;
  bool choosing_ = false;
  double slack_ = scale_.usual() ? 0 : (scale_.high - scale_.low) / 4;
  double least_ = scale_.low - slack_, most_ = scale_.high + slack_;  // that fit the scale

  std::vector<std::uint8_t> bytes_;
  std::deque<float> values_;
  bool keeps_values_ = false, whole_ = true;  // whole numbers from 0 to 255, so far
  double low_ = std::numeric_limits<double>::infinity(), high_ = -low_, sum_ = 0, squares_ = 0;
  std::size_t outside_ = 0, above_one_ = 0, fractions_ = 0;
  std::string first_outside_, first_above_one_;
};

}  // namespace mnisttrain
