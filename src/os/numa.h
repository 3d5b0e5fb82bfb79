// Finding the CPUs that are near a disk, with hwloc.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <optional>

namespace nv::os {

// Nothing if the machine has one NUMA node, the device belongs to none, or hwloc is not installed. Only
// otherwise does it load hwloc, which takes milliseconds and calls the C library: so it must run on one of
// the program's threads.
std::optional<cpu_set_t> cpus_near(dev_t device, const char* sysfs = "/sys");

}  // namespace nv::os
