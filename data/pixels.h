#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace mnisttrain {

// Collects pixels that arrive as numbers, on a scale that shows only at the end: 0–1 if none is
// above 1, and otherwise 0–255. It keeps a byte for each.
class PixelCollector {
 public:
  static bool accepts(double value) { return value >= 0 && value <= 255; }

  void reserve(std::size_t count) { bytes_.reserve(count); }

  // `value` is one that it accepts. `where` is called for the first that is above 1.
  void add(double value, const auto& where) {
    if (value > kOne && above_one_++ == 0) leave_unit_scale(where());
    fractions_ += value > 0 && value < 1 ? 1 : 0;
    bytes_.push_back(to_byte(value));
  }

  // For a pixel that the caller kept aside, once the scale is known.
  std::uint8_t to_byte(double value) const {
    const double scaled = above_one_ > 0 ? value : 255 * value;
    return scaled >= 255 ? 255 : static_cast<std::uint8_t>(static_cast<int>(2 * scaled + 1) / 2);
  }

  // Refuses a stray large value among fractions, which would otherwise turn them all black.
  std::vector<std::uint8_t> take();

 private:
  static constexpr double kOne = 1.001;  // allows for rounding

  void leave_unit_scale(std::string where);

  std::vector<std::uint8_t> bytes_;
  std::size_t above_one_ = 0, fractions_ = 0;
  std::string first_above_one_;
};

}  // namespace mnisttrain
