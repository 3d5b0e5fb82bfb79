#include "api/second_copy.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "config/alias.h"
#include "os/syscall.h"
#include "os/text.h"

// Where argc lies, before the arguments and the environment that the program was started with.
extern "C" void* __libc_stack_end;  // NOLINT: glibc's

namespace nv::api {

void restart_with_alias(std::string_view library) {
  char** const arguments = static_cast<char**>(__libc_stack_end) + 1;
  char** const environment = arguments + *static_cast<long*>(__libc_stack_end) + 1;
  char** preload = environment;
  while (*preload != nullptr && !std::string_view(*preload).starts_with("LD_PRELOAD=")) ++preload;

  const os::Text alias = os::Text::of(
      std::string_view(library.data(), std::min(library.rfind('/'), library.size())), config::kAliasPath);
  char program[PATH_MAX] = {};
  // If the loader was run by name, the executable is the loader, and its own arguments are gone.
  if (*preload != nullptr && !std::string_view(*preload).ends_with(alias.view()) && getauxval(AT_BASE) != 0 &&
      os::sys(SYS_access, alias.c_str(), R_OK) == 0 &&
      os::sys(SYS_readlink, "/proc/self/exe", &program[0], sizeof program - 1) > 0) {
    const os::Text longer = os::Text::of(*preload, ":", alias);
    char* const original = std::exchange(*preload, const_cast<char*>(longer.c_str()));
    if (!longer.full()) os::sys(SYS_execve, &program[0], arguments, environment);
    *preload = original;
  }
}

}  // namespace nv::api
