#include "os/state.h"

#include <span>

namespace nv::os {

// The linker defines these, at the ends of the two sections, in a program that has them.
[[gnu::weak]] NV_EXTERN const Fates shared_begin[] asm("__start_nv_shared_fates");
[[gnu::weak]] NV_EXTERN const Fates shared_end[] asm("__stop_nv_shared_fates");
[[gnu::weak]] NV_EXTERN const Fates thread_begin[] asm("__start_nv_thread_fates");
[[gnu::weak]] NV_EXTERN const Fates thread_end[] asm("__stop_nv_thread_fates");

void apply_fork_fates() {
  for (const Fates& fates : std::span(shared_begin, shared_end)) fates.after_fork();
  for (const Fates& fates : std::span(thread_begin, thread_end)) fates.after_fork();
}

void apply_shared_resume_fates() {
  for (const Fates& fates : std::span(shared_begin, shared_end)) fates.after_resume();
}

void apply_thread_resume_fates() {
  for (const Fates& fates : std::span(thread_begin, thread_end)) fates.after_resume();
}

}  // namespace nv::os
