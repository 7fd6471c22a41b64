// The optimizer's step for four neighbouring parameters.
#pragma once

#include "kernels/cuda/runtime/vectors.cuh"
#include "kernels/operations.h"

namespace mnisttrain {

// SGD or, given second moments, AdamW, for those from `at` on. Returns their new values.
__device__ __forceinline__ Floats<4> update_four(const Update update, const Floats<4> gradients,
                                                 float* values, float* first_moments,
                                                 float* second_moments, std::size_t at) {
  Floats<4> value = floats_at<4>(values + at);
  Floats<4> first = floats_at<4>(first_moments + at);
  if (second_moments == nullptr) {
    for (int i = 0; i < 4; ++i) update.sgd(value.at[i], gradients.at[i], first.at[i]);
  } else {
    Floats<4> second = floats_at<4>(second_moments + at);
    for (int i = 0; i < 4; ++i)
      update.adamw(value.at[i], gradients.at[i], first.at[i], second.at[i]);
    floats_at<4>(second_moments + at) = second;
  }
  floats_at<4>(values + at) = value;
  floats_at<4>(first_moments + at) = first;
  return value;
}

}  // namespace mnisttrain
