// The limits that a container or a batch system such as Slurm sets on this process.
#pragma once

#include <cmath>
#include <filesystem>

namespace mnisttrain {

struct GroupLimits {
  double cores = INFINITY, memory_bytes = INFINITY;
};

// The tightest of our control groups and of those above them, as the files under `root` give them.
GroupLimits group_limits(const std::filesystem::path& root = "/");

}  // namespace mnisttrain
