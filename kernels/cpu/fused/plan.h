// Which threads do what, and whether that beats layered steps. Nothing is timed, so the same model
// and thread count always give the same bits.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/cpu/runtime/threads.h"
#include "kernels/steps.h"

namespace mnisttrain::resident {

inline constexpr int kLeastImages = 4;  // for a thread

struct Plan {
  int by_rows;    // the first layer that is shared out by rows: 1, or in a linear model 0
  int by_images;  // the first that is shared out by images; past the top if there is none

  // The threads that own each layer's inputs. Of the layers that go by images, only the one above
  // the first hidden layer has any.
  std::vector<int> parts{};
  int image_parts = 1;  // the threads that share the images, at the top

  // While the lowest layer turns round, these list pixels, and train the layers that go by images.
  Range listers{}, learners{};

  int lowest_parts() const { return parts[by_rows]; }
  int turning_threads() const {
    return static_cast<int>(std::max({std::ptrdiff_t{lowest_parts()}, listers.end, learners.end}));
  }
  int threads() const {
    return std::max({turning_threads(), image_parts, std::ranges::max(parts)});
  }
};

Plan plan_for(const StepShape& shape, int threads);

bool layered_is_faster(const StepShape& shape, int threads);

}  // namespace mnisttrain::resident
