// Opening the program's files behind its back.
//
// Closing any descriptor of a file drops the program's record locks on it, and the program may count on which
// number its next descriptor gets. So the work runs on a thread with a copy of the table, while the caller
// waits.
#pragma once

#include <fcntl.h>
#include <sched.h>

#include <span>

#include "arch/jumps.h"
#include "os/files/opened.h"
#include "os/files/own_file.h"
#include "os/text.h"
#include "process/signals/real.h"

namespace nv::resume {

using os::Opened;

enum class Copies : uint8_t {
  kKept,     // The work may use an os::File that is open, but must neither open nor close one.
  kDropped,  // For work that takes long, since they would keep the program's pipes from ending.
};

// Inlined, its stack would take up the caller's during the caller's other calls too.
template <class Work>
[[gnu::noinline]] void aside(Copies copies, Work work) {
  auto whole = [&] {
    if (copies == Copies::kDropped) os::sys(SYS_close_range, 0, ~0U, 0);
    work();
  };
  constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK;
  alignas(16) std::byte stack[96 * kKiB];
  const auto entry = [](void* argument) {
    (*static_cast<decltype(whole)*>(argument))();
    os::sys(SYS_exit, 0);
  };
  const process::SignalSet mask = process::set_real_mask(~process::SignalSet{0});
  const long id = arch::nv_clone(kFlags, address_of(std::end(stack)), nullptr, entry, &whole);
  process::set_real_mask(mask);
  if (os::failed(id)) work();
}

// Returns a descriptor or an error.
inline long open_own_file(const os::Text& path, int flags) {
  const auto open = [&] { return Opened(path, flags).release(); };
  return os::open_as_owner(path.c_str(), open);
}

// Returns 0 or an error.
template <class Items>
long write_whole(int descriptor, const Items& items, size_t offset) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(items));
  for (size_t done = 0; done < bytes.size();) {
    const long count =
        os::sys_retrying(SYS_pwrite64, descriptor, &bytes[done], bytes.size() - done, offset + done);
    if (count <= 0) return count == 0 ? -EIO : count;
    done += count;
  }
  return 0;
}

}  // namespace nv::resume
