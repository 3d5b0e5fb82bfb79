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
#include "os/files/own_file.h"
#include "os/pinned.h"
#include "os/text.h"
#include "process/signals/real.h"

namespace nv::resume {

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

// A descriptor at whichever number the kernel gives it.
class Opened : os::Pinned {
 public:
  explicit Opened(long result) : result_(result) {}
  Opened(const os::Text& path, int flags, int mode = 0)
      : result_(os::sys_retrying(SYS_open, path.c_str(), flags | O_CLOEXEC, mode)) {}
  ~Opened() {
    if (is_open()) os::sys(SYS_close, result_);
  }

  bool is_open() const { return !os::failed(result_); }
  // If it is not open, the error.
  int number() const { return static_cast<int>(result_); }
  long release() { return std::exchange(result_, -EBADF); }

  template <class... Arguments>
  long call(long number, Arguments... arguments) const {
    return is_open() ? os::sys_retrying(number, result_, arguments...) : result_;
  }

 private:
  long result_;
};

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
