// Which threads do what, and whether that beats layered steps. Nothing is timed, so the same model
// and thread count always give the same bits.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/cpu/runtime/threads.h"
#include "kernels/steps.h"

namespace mnisttrain::resident {

inline constexpr int kLeastImages = 4;  // for a thread; fewer would not repay fetching the weights

struct Plan {
  int bottom;           // the lowest layer whose inputs have owners: 1, or in a linear model 0
  int first_by_images;  // the lowest layer that goes by images; past the top if all go by rows

  // The threads that own each layer's inputs. A layer that goes by images has none, unless it
  // is the bottom.
  std::vector<int> parts{};
  int image_parts = 1;  // the threads that share the images, at the top

  // In the job in which the bottom layer ends one batch and begins the next, these threads list
  // the pixels, and train the layers that go by images.
  Range listers{}, learners{};

  int bottom_parts() const { return parts[bottom]; }
  int bottom_job_threads() const {
    return static_cast<int>(std::max({std::ptrdiff_t{bottom_parts()}, listers.end, learners.end}));
  }
  int threads() const {
    return std::max({bottom_job_threads(), image_parts, std::ranges::max(parts)});
  }
};

Plan plan_for(const StepShape& shape, int threads);

bool layered_is_faster(const StepShape& shape, int threads);

}  // namespace mnisttrain::resident
