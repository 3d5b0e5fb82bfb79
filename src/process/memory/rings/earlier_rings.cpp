#include "process/memory/rings/rings.h"

#include <linux/io_uring.h>
#include <sys/uio.h>

#include "os/files/proc.h"
#include "os/files/process_status.h"
#include "process/memory/address_space.h"
#include "process/memory/change.h"
#include "process/self.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

struct RegisteredBuffer {
  uint32_t index;
  iovec place;
};

// Lines such as "    0: 0x7f0000000000/4096" follow "UserBufs:".
void list_buffers(int ring, os::Array<RegisteredBuffer>& buffers) {
  os::LineReader reader(os::Text::of("/proc/self/fdinfo/", ring).c_str());
  bool is_in_list = false;
  while (std::optional<std::string_view> line = reader.next()) {
    const size_t start = line->find_first_not_of(' ');
    if (start == std::string_view::npos) continue;
    line->remove_prefix(start);
    if (line->front() > '9') is_in_list = line->starts_with("UserBufs:");
    if (!is_in_list || line->find(": 0x") == std::string_view::npos) continue;
    const auto index = static_cast<uint32_t>(os::take_number(*line));
    os::take_until(*line, 'x');
    const Address address = os::take_number(*line, 16);
    os::take_until(*line, '/');
    const size_t size = os::take_number(*line);
    if (address != 0 && size != 0) buffers.push_back({index, {at(address), size}});
  }
}

bool has_moved(ByteRange range) {
  if (zone_owner->owned_range().overlaps(range)) return zone_in_use;
  const AddressSpaceChange change;
  return mappings.covers(range) && std::ranges::any_of(mappings.overlapping(range), [](const Mapping& entry) {
           return entry.backing == Backing::kMemfd;
         });
}

void register_again(int ring) {
  os::ScopedArray<RegisteredBuffer> buffers;
  list_buffers(ring, buffers);
  for (const auto& [index, place] : buffers) {
    if (!has_moved(ByteRange::sized(address_of(place.iov_base), place.iov_len))) continue;
    // The old pages go first, since both would count against ulimit -l.
    long result = 0;
    for (const iovec& wanted : {iovec{}, place}) {
      io_uring_rsrc_update2 update{};
      update.offset = index;
      update.data = address_of(&wanted);
      update.nr = 1;
      result = os::sys_retrying(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS_UPDATE, &update,
                                sizeof update);
    }
    if (os::failed(result))
      os::fatal("cannot register an io_uring's buffer again for threads: ", os::Errno{result});
  }
}

}  // namespace

size_t count_own_threads() {
  constexpr size_t kFlags = 9;
  constexpr uint64_t kIoWorker = 0x10;  // PF_IO_WORKER
  if (os::ProcessStatus(0)[os::ProcessStatus::kThreads] <= 1) return 1;
  size_t count = 0;
  os::for_each_number_in("/proc/self/task", [&](int id) {
    const os::ProcessStatus status(id);
    if (status[os::ProcessStatus::kState] != 0 && (status[kFlags] & kIoWorker) == 0) ++count;
  });
  return count;
}

void adopt_earlier_rings() {
  os::ScopedArray<int> rings;
  os::for_each_number_in("/proc/self/fd", [&](int descriptor) {
    if (is_ring_descriptor(descriptor)) rings.push_back(descriptor);
  });
  if (rings.empty()) return;
  // Requests may be under way.
  open_memory_to_rings(self.index);
  // The kernel may be polling one.
  if (os::ProcessStatus(0)[os::ProcessStatus::kThreads] > count_own_threads()) expect_unseen_buffers();
  std::ranges::for_each(rings, register_again);
}

}  // namespace nv::process
