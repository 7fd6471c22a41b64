#pragma once

#include <cmath>
#include <cstdint>

namespace mnisttrain {

// A sign, 5 bits of exponent and 10 of fraction.
inline float from_float16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return static_cast<float>(bits >> 15 == 0 ? size : -size);
}

}  // namespace mnisttrain
