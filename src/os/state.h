// How a subsystem declares its state, and what becomes of it in a forked child and in a resumed process.
//
// Once the runtime is awake, this library's globals are shared by all threads, like any other library's.
// Per-thread state stays in each thread's own process, and a new thread starts with a copy of its creator's.
// Unlike TLS, it needs no thread pointer, so the gate and the fault handler can always reach it.
//
//   struct Timers { ... void forget_all(); };
//   NV_SHARED_STATE(Timers, timers, /*fork=*/&Timers::forget_all, /*resume=*/os::kKept);
//
// A fate is kKept, kReset, a member function, or a function without arguments. Fates are applied in no
// particular order, so each may touch only its own state. What must be done in order belongs in an observer.
#pragma once

#include <memory>
#include <span>
#include <type_traits>

namespace nv::os {

enum Fate {
  kKept,
  kReset,  // To its initial value. This writes all of it, so it does not suit a large and sparse table.
};

struct Fates {
  void (*after_fork)();
  void (*after_resume)();
};

template <auto& state, auto fate>
void apply_fate() {
  if constexpr (std::is_member_function_pointer_v<decltype(fate)>) {
    (state.*fate)();
  } else if constexpr (!std::is_same_v<decltype(fate), Fate>) {
    fate();
  } else if constexpr (fate == kReset) {
    std::construct_at(&state);
  }
}

// In a forked child, whose only thread has the per-thread state of the one that forked.
void apply_fork_fates();
// In a process that has been brought back from a snapshot: the first once, and the second in each thread.
void apply_shared_resume_fates();
void apply_thread_resume_fates();

}  // namespace nv::os

#define NV_PER_THREAD [[gnu::section("nv_per_thread")]] constinit

// The linker gathers the fates, so that no list of them is kept by hand.
#define NV_FATES(list, name, fork, resume)                                         \
  [[gnu::section(list), gnu::used]] constinit const ::nv::os::Fates name##_fates { \
    ::nv::os::apply_fate<name, fork>, ::nv::os::apply_fate<name, resume>           \
  }

#define NV_SHARED_STATE(Type, name, fork, resume) \
  constinit Type name{};                          \
  NV_FATES("nv_shared_fates", name, fork, resume)

#define NV_THREAD_STATE(Type, name, fork, resume) \
  NV_PER_THREAD Type name{};                      \
  NV_FATES("nv_thread_fates", name, fork, resume)

// On a declaration: the variable is this library's own, so reaching it takes one instruction.
#define NV_EXTERN [[gnu::visibility("hidden")]] extern

// Defines name(), the list that the linker has gathered in the section. A program may have no such section.
#define NV_GATHERED(Type, name, section)                                     \
  [[gnu::weak]] NV_EXTERN Type const name##_begin[] asm("__start_" section); \
  [[gnu::weak]] NV_EXTERN Type const name##_end[] asm("__stop_" section);    \
  inline std::span<Type const> name() { return {name##_begin, name##_end}; }
