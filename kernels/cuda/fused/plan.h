// How cuda_fused shares a model out to blocks, and lays out each block's shared memory.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "kernels/steps.h"

namespace mnisttrain::fused {

inline constexpr int kThreads = 512, kWarps = kThreads / 32;

// The sizes of a tensor-core product decide the units in which things are counted.
inline constexpr int kSlab = 16;  // pixels
inline constexpr int kGroup = 8;  // outputs of the first layer
inline constexpr int kBand = 16;  // classes

inline constexpr int kMaxClasses = 64;  // two for each lane of a warp
inline constexpr int kMlpTeam = 4;      // blocks
inline constexpr int kMaxHidden = 8;    // layers, whose plans are all arguments of the kernel

// The rows of a chunk, which is as much of a batch as is in shared memory at once.
inline constexpr std::array kChunkRows{32, 64, 128};

// How many slots a warp asks for at a time. Units come in few parts, and their gradients in many.
inline constexpr int kUnitsAtOnce = 5, kGradientsAtOnce = 9;

// A chunk takes microseconds, so a launch ends long before a desktop's watchdog would end it.
inline constexpr int kMaxChunksALaunch = 4096;

// The optimizer's, in the order of their claim to shared memory. The sums are of gradients.
enum Array { kValues, kFirstMoments, kSums, kSecondMoments, kArrays };

struct Gpu {
  int multiprocessors, shared_bytes;
};

// The mailboxes between two hidden layers. Each has the slots [groups, rows / 16, parts, 32], and
// its readers add up the parts.
struct Link {
  int groups = 0;                          // of the lower layer's units
  int unit_parts = 0, gradient_parts = 0;  // the lower layer's members, and the upper one's teams
  int units_at = 0, gradients_at = 0;      // in floats
};

// A team of blocks has some of the first layer's outputs, and each member a part of the pixels. A
// linear model is one team. One more pixel and one more hidden unit are always 1, and carry the
// biases.
//
// With several hidden layers, each has blocks and a plan of its own. `first` is then that layer,
// and its inputs take the place of the pixels. Only the top one's blocks also hold the last layer.
struct Plan {
  bool has_hidden;
  Layer first, last;
  int batch_size;
  float label_smoothing;

  int rows;    // of a chunk
  int chunks;  // of a step
  int slabs;   // of an example
  int bands;   // 1, 2 or 4

  int teams, members, blocks;  // a block a multiprocessor at most
  int logit_parts;             // that add up to a logit
  int own_slabs, own_groups;   // of each block
  int first_floats, floats;    // its parameters: of the first layer, and of both

  // Where things start in shared memory, in floats.
  int pixels_at, weights_at, logit_gradients_at, units_at, unit_gradients_at;
  int arrays_at[kArrays];  // -1 for those that do not fit, and so lie in global memory
  int shared_bytes;

  Link below{}, above{};  // The top layer's `above` only says where the mailboxes end.
  int first_block = 0;
  int overflowing = 0, overflow_at = 0;  // how many arrays lie in global memory, and where
};

// The limit that the shape is past, or nothing.
std::string find_obstacle(const StepShape& shape, const Gpu& gpu);

// A plan for each hidden layer, or one for a linear model. None for a shape with an obstacle.
std::vector<Plan> make_plans(const StepShape& shape, const Gpu& gpu);

// The first of them, for a shape without an obstacle.
Plan make_plan(const StepShape& shape, const Gpu& gpu);

// About what a step takes on an H100.
double estimated_microseconds(const std::vector<Plan>& plans);

}  // namespace mnisttrain::fused
