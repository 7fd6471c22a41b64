// From a picture to an example, the way MNIST was made.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/pictures/picture.h"

namespace mnisttrain {

inline constexpr double kMnistFill = 20.0 / 28;

// Light ink on black, whatever the colours were: cropped, fitted to a box of `fill` times the size,
// and centred by its mass. Empty if the picture is blank.
std::optional<std::vector<std::uint8_t>> prepare_picture(const Picture& picture, int height,
                                                         int width, double fill = kMnistFill);

}  // namespace mnisttrain
