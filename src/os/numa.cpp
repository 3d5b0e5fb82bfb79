#include "os/numa.h"

#include <dlfcn.h>
#include <hwloc.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "os/files/line_reader.h"
#include "os/loading/loader.h"
#include "os/text.h"

namespace nv::os {
namespace {

// A partition lies below its disk, and a disk one or two steps below the controller that has a node.
std::optional<unsigned> node_of(dev_t device, const char* sysfs) {
  for (const char* disk : {"/", "/../"}) {
    for (const char* controller : {"device/", "device/device/", "device/../"}) {
      LineReader file(
          Text::of(sysfs, "/dev/block/", major(device), ":", minor(device), disk, controller, "numa_node")
              .c_str());
      std::optional<std::string_view> line = file.next();
      if (line && !line->starts_with('-')) return take_number(*line);
    }
  }
  return std::nullopt;
}

#define NV_HWLOC(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

std::optional<cpu_set_t> cpus_of(unsigned node, void* library) {
  hwloc_topology_t topology = nullptr;
  if (NV_HWLOC(hwloc_topology_init)(&topology) != 0) return std::nullopt;
  std::optional<cpu_set_t> cpus;
  NV_HWLOC(hwloc_topology_set_flags)(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  hwloc_obj_t object = NV_HWLOC(hwloc_topology_load)(topology) == 0
                           ? NV_HWLOC(hwloc_get_obj_by_depth)(topology, HWLOC_TYPE_DEPTH_NUMANODE, 0)
                           : nullptr;
  while (object != nullptr && object->os_index != node) object = object->next_cousin;
  if (object != nullptr) {
    auto& words = cpus.emplace().__bits;
    NV_HWLOC(hwloc_bitmap_to_ulongs)(object->cpuset, std::size(words), words);
  }
  NV_HWLOC(hwloc_topology_destroy)(topology);
  return cpus;
}

}  // namespace

std::optional<cpu_set_t> cpus_near(dev_t device, const char* sysfs) {
  if (sys(SYS_access, Text::of(sysfs, "/devices/system/node/node1").c_str(), F_OK) != 0) return std::nullopt;
  const std::optional<unsigned> node = node_of(device, sysfs);
  // hwloc loads plug-ins of its own.
  const ErrorsAside aside;
  void* library = node ? load_library("libhwloc.so.15") : nullptr;
  // The newest of the functions that are used.
  if (library == nullptr || NV_HWLOC(hwloc_bitmap_to_ulongs) == nullptr) return std::nullopt;
  return cpus_of(*node, library);
}

}  // namespace nv::os
