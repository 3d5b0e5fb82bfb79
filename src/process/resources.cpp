#include "process/resources.h"

#include <fcntl.h>
#include <link.h>
#include <sched.h>
#include <sys/wait.h>

#include <span>

#include "arch/jumps.h"
#include "os/text.h"
#include "process/calls/usage.h"
#include "process/memory/calls/overcommit.h"
#include "process/signals/real.h"

namespace nv::process {
namespace {

constexpr Needs kOwnNeeds{0, 5, 2};

bool has_descriptors(size_t count) {
  std::array<long, 64> taken{};
  size_t made = 0;
  while (made < count && (taken[made] = os::sys(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC)) >= 0) ++made;
  for (const long descriptor : std::span(taken).first(made)) os::sys(SYS_close, descriptor);
  // A sandbox may forbid the call itself.
  return made == count || (taken[made] != -EMFILE && taken[made] != -ENFILE);
}

// Only trying tells, since the limits of users and of control groups count other programs too. A process that
// has exited counts until it is reaped.
bool has_processes(size_t count) {
  constexpr long kFlags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_UNTRACED;
  std::array<long, 8> children{};
  alignas(16) std::array<std::array<std::byte, 512>, children.size()> stacks;
  const auto leave = [](void*) { os::exit_process(0); };
  const SignalSet mask = set_real_mask(~SignalSet{0});
  note_childrens_usage();
  size_t made = 0;
  while (made < count && (children[made] = arch::nv_clone(kFlags, address_of(stacks[made].end()), nullptr,
                                                          leave, nullptr)) > 0)
    ++made;
  for (const long child : std::span(children).first(made))
    os::sys_retrying(SYS_wait4, child, nullptr, __WCLONE, nullptr);
  set_real_mask(mask);
  const bool has_enough = made == count || (children[made] != -EAGAIN && children[made] != -ENOMEM);
  if (!has_enough) forget_childrens_usage();
  return has_enough;
}

}  // namespace

void refuse_valgrind() {
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    if (std::string_view(object->l_name).find("/vgpreload_core-") != std::string_view::npos)
      os::fatal("threads and stores do not work under valgrind");
  }
}

const char* find_shortage(const Needs& needs) {
  refuse_valgrind();
  if (!has_addresses_for(needs.addresses)) return "addresses (see ulimit -v)";
  if (!has_memory_to_wake()) return "memory (see ulimit -d and vm.overcommit_memory)";
  if (!has_descriptors(kOwnNeeds.descriptors + needs.descriptors)) return "descriptors (see ulimit -n)";
  if (!has_processes(kOwnNeeds.threads + needs.threads)) return "processes (see ulimit -u)";
  return nullptr;
}

}  // namespace nv::process
