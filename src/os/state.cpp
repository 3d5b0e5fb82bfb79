#include "os/state.h"

namespace nv::os {

NV_GATHERED(Fates, shared_fates, "nv_shared_fates")
NV_GATHERED(Fates, thread_fates, "nv_thread_fates")

void apply_fork_fates() {
  for (const Fates& fates : shared_fates()) fates.after_fork();
  for (const Fates& fates : thread_fates()) fates.after_fork();
}

void apply_shared_resume_fates() {
  for (const Fates& fates : shared_fates()) fates.after_resume();
}

void apply_thread_resume_fates() {
  for (const Fates& fates : thread_fates()) fates.after_resume();
}

}  // namespace nv::os
