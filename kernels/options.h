// What a backend can be told.
#pragma once

#include <optional>
#include <string>

namespace mnisttrain {

// From the most exact down; permitting one permits those before it. Tensor cores multiply much
// faster if the operands are rounded to fewer bits.
enum class Precision { kFp32, kTf32, kBf16 };

struct PrecisionTraits {
  const char* name;
  double term_error;  // what rounding both operands may add to the relative error of a product
  double norm_error;  // the most that the check allows for a whole result
};

inline constexpr PrecisionTraits kPrecisions[]{
    {"fp32", 0, 1e-5},       // float32 stays under 2e-6
    {"tf32", 0x1p-9, 4e-3},  // 11 bits give 3e-4, and up to 2e-3 for a single cell
    {"bf16", 0x1p-6, 3e-2},  // 8 bits give eight times as much
};

inline const PrecisionTraits& traits_of(Precision p) { return kPrecisions[static_cast<int>(p)]; }
inline const char* name_of(Precision p) { return traits_of(p).name; }

// Settings that only some backends take; their registry lines say which.
struct GemmOptions {
  std::optional<int> tile;
  std::string blas;
  Precision precision = Precision::kFp32;  // the least that is permitted

  // About a user's own kernel; docs/own-kernels.md explains them.
  std::string signature{}, pad{}, block{}, cflags{};
  bool adds_to_c = false;
  bool unoptimised = false;  // set by the check, since optimising can hide a race
};

}  // namespace mnisttrain
