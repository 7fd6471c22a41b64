#include "support/control_groups.h"

#include <algorithm>
#include <fstream>

#include "support/text.h"

namespace mnisttrain {
namespace {

// The number that is word `index` of a file. A missing file, "max" and -1 all mean no limit.
double limit_in(const std::filesystem::path& path, int index = 0) {
  std::ifstream file(path);
  std::string word;
  for (int i = 0; i <= index; ++i) file >> word;
  const double number = parse_number<double>(word).value_or(0);
  return number > 0 ? number : INFINITY;
}

}  // namespace

// Version 1 has a line and a folder for each set of controllers, as in "4:memory:/slurm/job_1".
// Version 2 has one line, which names no controller.
GroupLimits group_limits(const std::filesystem::path& root) {
  GroupLimits least;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    for (const std::string& name : split(path, '/')) {  // the first is empty
      group /= name;
      // Without the files the quotient is NaN, which fmin passes over.
      least.cores =
          std::fmin(least.cores, limit_in(group / "cpu.max") / limit_in(group / "cpu.max", 1));
      least.cores = std::fmin(least.cores, limit_in(group / "cpu.cfs_quota_us") /
                                               limit_in(group / "cpu.cfs_period_us"));
      least.memory_bytes = std::min({least.memory_bytes, limit_in(group / "memory.max"),
                                     limit_in(group / "memory.limit_in_bytes")});
    }
  }
  return least;
}

}  // namespace mnisttrain
