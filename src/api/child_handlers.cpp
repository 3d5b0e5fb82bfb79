#include "api/child_handlers.h"

#include <array>
#include <cerrno>
#include <span>

// pthread_atfork() is a wrapper that is linked statically.
extern "C" int __register_atfork(void (*)(), void (*)(), void (*)(), void*);  // NOLINT: glibc's

namespace nv::api {
namespace {

// Heirs, views and mapped files have one each.
constinit std::array<void (*)(), 3> child_handlers{};
constinit size_t child_handler_count = 0;

}  // namespace

void run_in_children(void (*handler)()) {
  if (child_handler_count == 0) __register_atfork(nullptr, nullptr, run_child_handlers, nullptr);
  child_handlers[child_handler_count++] = handler;
}

void run_child_handlers() {
  const int saved_errno = errno;
  for (const auto handler : std::span(child_handlers).first(child_handler_count)) handler();
  errno = saved_errno;
}

}  // namespace nv::api
