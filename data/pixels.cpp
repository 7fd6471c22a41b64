#include "data/pixels.h"

#include <utility>

#include "support/error.h"

namespace mnisttrain {

void PixelCollector::leave_unit_scale(std::string where) {
  first_above_one_ = std::move(where);
  for (std::uint8_t& byte : bytes_) byte = byte >= 128 ? 1 : 0;
}

std::vector<std::uint8_t> PixelCollector::take() {
  if (above_one_ > 0 && fractions_ > above_one_) {
    refuse("{}: this pixel is above 1, but most others run from 0 to 1", first_above_one_);
  }
  return std::move(bytes_);
}

}  // namespace mnisttrain
