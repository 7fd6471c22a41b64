// Calls a loaded function as a reading says, and finds the reading by experiment.
#pragma once

#include <functional>
#include <optional>

#include "kernels/own/adapter.h"
#include "kernels/own/compile.h"
#include "kernels/own/reading.h"

namespace mnisttrain::own {

// The threads of a block, and the cells of C that it makes, each along x and y.
struct Block {
  std::array<int, 2> threads{16, 16}, cells = threads;

  static Block parse(const std::string& text);  // as --block takes it
};

struct Loaded {
  Function function;
  std::function<Entry> entry;
  Block block{};
  std::function<void(const std::function<void()>&)> run = [](const auto& call) { call(); };

  Adapter::Kernel bind(const Reading& reading) const;
};

struct Candidate {
  Loaded loaded;
  Reading reading;
};

struct Finding {
  std::size_t place = 0;
  bool cut_short = false;  // by a call that took too long, which may not happen again
};

// Tries each on one product, whose sizes are multiples of `unit`, and returns the place of the one
// that is right. If none is, it takes the nearest, and among equals the first.
Finding find_reading(const std::vector<Candidate>& candidates, int unit, Device& device);

}  // namespace mnisttrain::own
