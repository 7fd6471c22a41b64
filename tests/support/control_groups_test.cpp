#include "support/control_groups.h"

#include "tests/helpers/fixtures.h"

namespace mnisttrain {
namespace {

GroupLimits limits_with(const std::map<std::string, std::string>& files) {
  const TempFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, text);
  }
  return group_limits(root.path());
}

TEST(ControlGroups, Version1HasAPathForEachController) {
  const GroupLimits limits = limits_with(
      {{"proc/self/cgroup", "4:memory:/slurm/job_1/step_0\n3:cpu,cpuacct:/other\n0::/\n"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
       {"sys/fs/cgroup/memory/slurm/job_1/memory.limit_in_bytes", "4096\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100\n"},
       {"sys/fs/cgroup/cpu,cpuacct/other/cpu.cfs_quota_us", "250\n"},
       {"sys/fs/cgroup/cpu,cpuacct/other/cpu.cfs_period_us", "100\n"}});
  EXPECT_EQ(limits.cores, 2.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ControlGroups, InVersion2TheTightestAncestorCounts) {
  const GroupLimits limits = limits_with({{"proc/self/cgroup", "0::/a/b\n"},
                                          {"sys/fs/cgroup/cpu.max", "300 100\n"},
                                          {"sys/fs/cgroup/a/b/cpu.max", "max 100\n"},
                                          {"sys/fs/cgroup/a/memory.max", "max\n"}});
  EXPECT_EQ(limits.cores, 3);
  EXPECT_EQ(limits.memory_bytes, INFINITY);
}

}  // namespace
}  // namespace mnisttrain
