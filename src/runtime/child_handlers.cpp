#include "runtime/child_handlers.h"

#include <array>
#include <cerrno>
#include <span>

#include "os/state.h"

// pthread_atfork() is a wrapper that is linked statically.
extern "C" int __register_atfork(void (*)(), void (*)(), void (*)(), void*);  // NOLINT: glibc's

namespace nv::runtime {
namespace {

struct ChildHandlers {
  std::array<void (*)(), 8> all;
  size_t count;
};
NV_SHARED_STATE(ChildHandlers, child_handlers, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void run_in_children(void (*handler)()) {
  if (child_handlers.count == 0) __register_atfork(nullptr, nullptr, run_child_handlers, nullptr);
  child_handlers.all[child_handlers.count++] = handler;
}

void run_child_handlers() {
  const int saved_errno = errno;
  for (const auto handler : std::span(child_handlers.all).first(child_handlers.count)) handler();
  errno = saved_errno;
}

}  // namespace nv::runtime
