// Refusing programs with a sanitizer runtime, which replaces threads, malloc and signals as we do.
//
// Those runtimes start before any constructor, and crash or complain first. Only relocation is earlier, so
// the check is in the resolver of an indirect function, where nothing but raw system calls is safe.
#include <unistd.h>

#include "os/syscall.h"

extern "C" {
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __tsan_init();
[[gnu::weak]] void __msan_init();
[[gnu::weak]] void __lsan_init();

using Procedure = void (*)();

Procedure nv_refuse_sanitizers() {
  if (&__asan_init != nullptr || &__tsan_init != nullptr || &__msan_init != nullptr ||
      &__lsan_init != nullptr) {
    static constexpr char kMessage[] =
        "nvthreads: this program has a sanitizer runtime, which is not supported: build it without "
        "-fsanitize\n";
    nv::os::sys(SYS_write, STDERR_FILENO, &kMessage[0], sizeof kMessage - 1);
    nv::os::exit_process(1);
  }
  return [] {};
}

[[gnu::ifunc("nv_refuse_sanitizers"), gnu::visibility("hidden")]] void nv_never_called();
[[gnu::used]] const Procedure nv_relocated = nv_never_called;
}
