// Which CPUs are near a disk, on a made-up machine with two NUMA nodes.
#include "os/numa.h"

#include <gtest/gtest.h>
#include <sys/sysmacros.h>

#include "support/files.h"

namespace nv::os {
namespace {

TEST(Numa, APartitionGetsTheCpusOfItsControllersNode) {
  const nvtest::TempDir sysfs;
  const dev_t partition = makedev(259, 1);
  for (const char* directory : {"dev/block", "disk/partition", "disk/device/device"})
    create_directories(sysfs / directory);
  create_directory_symlink(sysfs / "disk/partition", sysfs / "dev/block/259:1");
  nvtest::write_file(sysfs / "disk/device/device/numa_node", "1\n");
  EXPECT_FALSE(cpus_near(partition, sysfs.path().c_str()));

  create_directories(sysfs / "devices/system/node/node1");
  setenv("HWLOC_SYNTHETIC", "node:2 core:3 pu:1", 1);
  const std::optional<cpu_set_t> cpus = cpus_near(partition, sysfs.path().c_str());
  unsetenv("HWLOC_SYNTHETIC");
  ASSERT_TRUE(cpus);
  EXPECT_EQ(cpus->__bits[0], 0b111000U);

  nvtest::write_file(sysfs / "disk/device/device/numa_node", "-1\n");
  EXPECT_FALSE(cpus_near(partition, sysfs.path().c_str()));
}

}  // namespace
}  // namespace nv::os
