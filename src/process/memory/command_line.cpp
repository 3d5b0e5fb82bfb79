#include "process/memory/command_line.h"

#include <linux/prctl.h>
#include <sys/mman.h>

#include "os/memory.h"
#include "os/process_status.h"
#include "os/syscall.h"

namespace nv::process {
namespace {

constinit prctl_mm_map layout{};
constinit std::byte* copy = nullptr;

size_t size() { return layout.env_end - layout.arg_start; }

bool point_kernel_at(Address strings, Address program_break = os::sys(SYS_brk, 0)) {
  prctl_mm_map moved = layout;
  moved.brk = program_break;
  for (auto* field : {&moved.arg_start, &moved.arg_end, &moved.env_start, &moved.env_end}) {
    *field += strings - layout.arg_start;
  }
  return os::sys(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &moved, sizeof moved, 0) == 0;
}

}  // namespace

void keep_command_line_visible() {
  const os::ProcessStatus status(0);
  // The fields of /proc/PID/stat, by their numbers in proc(5).
  layout = {status[26], status[27], status[45], status[46], status[47], 0, status[28],
            status[48], status[49], status[50], status[51], nullptr,    0, UINT32_MAX};
  show_command_line_again(os::sys(SYS_brk, 0));
}

void show_command_line_again(Address program_break) {
  if (layout.arg_start >= layout.arg_end || layout.arg_end != layout.env_start) return;
  copy = static_cast<std::byte*>(os::map_private(size()));
  os::sys(SYS_madvise, copy, size(), MADV_DOFORK);
  std::memcpy(copy, at(layout.arg_start), size());
  if (!point_kernel_at(address_of(copy), program_break))
    os::unmap_private(std::exchange(copy, nullptr), size());
}

void refresh_command_line() {
  if (copy != nullptr && std::memcmp(copy, at(layout.arg_start), size()) != 0) {
    std::memcpy(copy, at(layout.arg_start), size());
  }
}

void restore_command_line() {
  if (copy != nullptr && point_kernel_at(layout.arg_start))
    os::unmap_private(std::exchange(copy, nullptr), size());
}

}  // namespace nv::process
