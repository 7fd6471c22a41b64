#include "support/float16.h"

#include <Eigen/Core>

namespace mnisttrain {

float from_float16(std::uint16_t bits) { return Eigen::numext::bit_cast<Eigen::half>(bits); }

}  // namespace mnisttrain
