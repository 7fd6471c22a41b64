// Fisher and Yates's shuffle with a thread a place, and the same result as one swap after another.
//
// From the last place down, step s swaps place s with the place that it draws, at or below s. What
// step s finds there was put there by the latest earlier step that drew the same place, and came
// from that step's own place, where the same reasoning applies. Such a trail is a few steps long.
#pragma once

#include <climits>

#include "kernels/cuda/runtime/launch.cuh"
#include "support/random.h"

namespace mnisttrain {

struct Swaps {
  static constexpr int kNone = -1;

  Random random;
  int count;
  int *first, *next;  // a list for each place, in any order, of the steps that draw it

  __device__ int drawn_by(int step) const {
    Random own = random;
    own.skip(count - 1 - step);
    return own.below(step + 1);
  }

  // The last to run before `step` among those that draw `place`; INT_MAX if there is none.
  __device__ int latest_before(int step, int place) const {
    int latest = INT_MAX;
    for (int other = first[place]; other != kNone; other = next[other]) {
      if (other > step) latest = min(latest, other);
    }
    return latest;
  }
};

// All of `first` starts as kNone.
static __global__ void list_swaps_kernel(Swaps swaps) {
  await_previous_kernel();
  const int step = blockIdx.x * blockDim.x + threadIdx.x;
  if (step < swaps.count) swaps.next[step] = atomicExch(swaps.first + swaps.drawn_by(step), step);
}

static __global__ void follow_swaps_kernel(Swaps swaps, int* order) {
  await_previous_kernel();
  const int step = blockIdx.x * blockDim.x + threadIdx.x;
  if (step >= swaps.count) return;
  int place = swaps.drawn_by(step);
  for (int from = step; (from = swaps.latest_before(from, place)) != INT_MAX;) place = from;
  order[step] = place;
}

}  // namespace mnisttrain
