#include "process/memory/conversion/command_line.h"

#include <linux/prctl.h>
#include <sys/mman.h>

#include "os/files/process_status.h"
#include "os/memory.h"
#include "os/state.h"
#include "os/syscall.h"

namespace nv::process {
namespace {

struct CommandLine {
  prctl_mm_map layout;
  std::byte* copy;
};
NV_SHARED_STATE(CommandLine, command_line, /*fork=*/os::kKept, /*resume=*/os::kKept);

size_t size() { return command_line.layout.env_end - command_line.layout.arg_start; }

bool point_kernel_at(Address strings, Address program_break = os::sys(SYS_brk, 0)) {
  prctl_mm_map moved = command_line.layout;
  moved.brk = program_break;
  for (auto* field : {&moved.arg_start, &moved.arg_end, &moved.env_start, &moved.env_end}) {
    *field += strings - command_line.layout.arg_start;
  }
  return os::sys(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &moved, sizeof moved, 0) == 0;
}

}  // namespace

void keep_command_line_visible() {
  const os::ProcessStatus status(0);
  // The fields of /proc/PID/stat, by their numbers in proc(5).
  command_line.layout = {status[26], status[27], status[45], status[46], status[47], 0, status[28],
                         status[48], status[49], status[50], status[51], nullptr,    0, UINT32_MAX};
  show_command_line_again(os::sys(SYS_brk, 0));
}

void show_command_line_again(Address program_break) {
  if (command_line.layout.arg_start >= command_line.layout.arg_end ||
      command_line.layout.arg_end != command_line.layout.env_start)
    return;
  command_line.copy = static_cast<std::byte*>(os::map_private(size()));
  os::sys(SYS_madvise, command_line.copy, size(), MADV_DOFORK);
  std::memcpy(command_line.copy, at(command_line.layout.arg_start), size());
  if (!point_kernel_at(address_of(command_line.copy), program_break))
    os::unmap_private(std::exchange(command_line.copy, nullptr), size());
}

void refresh_command_line() {
  if (command_line.copy != nullptr &&
      std::memcmp(command_line.copy, at(command_line.layout.arg_start), size()) != 0) {
    std::memcpy(command_line.copy, at(command_line.layout.arg_start), size());
  }
}

void restore_command_line() {
  if (command_line.copy != nullptr && point_kernel_at(command_line.layout.arg_start))
    os::unmap_private(std::exchange(command_line.copy, nullptr), size());
}

}  // namespace nv::process
