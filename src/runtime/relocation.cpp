// What must be done before any constructor. Only relocation is earlier, so it is done in the resolver of an
// indirect function, where nothing but raw system calls is safe.
#include <unistd.h>

#include "os/syscall.h"
#include "runtime/real_functions.h"

extern "C" {
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __tsan_init();
[[gnu::weak]] void __msan_init();
[[gnu::weak]] void __lsan_init();
}

namespace {

// Their runtimes replace threads, malloc and signals as we do, and would crash or complain first.
void refuse_sanitizers() {
  if (&__asan_init == nullptr && &__tsan_init == nullptr && &__msan_init == nullptr &&
      &__lsan_init == nullptr)
    return;
  static constexpr char kMessage[] =
      "nvthreads: this program has a sanitizer runtime, which is not supported: build it without "
      "-fsanitize\n";
  nv::os::sys(SYS_write, STDERR_FILENO, &kMessage[0], sizeof kMessage - 1);
  nv::os::exit_process(1);
}

}  // namespace

extern "C" {
using Procedure = void (*)();

Procedure nv_relocating() {
  refuse_sanitizers();
  nv::runtime::resolve_real_functions();
  return [] {};
}

[[gnu::ifunc("nv_relocating"), gnu::visibility("hidden")]] void nv_never_called();
[[gnu::used]] const Procedure nv_relocated = nv_never_called;
}
