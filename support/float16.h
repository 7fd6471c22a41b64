#pragma once

#include <cstdint>

namespace mnisttrain {

float from_float16(std::uint16_t bits);

}  // namespace mnisttrain
