// What the files of this folder share.
#pragma once

#include "commit/commit.h"
#include "process/process.h"
#include "store/store.h"

namespace nv::commit {

using config::Counter;
using process::Access;
using process::self;
using store::Page;
using store::PageIndex;

NV_EXTERN Options options;
NV_EXTERN Client* client;
NV_EXTERN os::Immortal<store::Store> the_store;

inline store::LogWriter& redo_log() { return the_store->log(); }

// Waits for something that another thread's program code may have to do first.
template <class Condition>
bool wait_at_safepoint(os::Event& event, Condition holds, Duration timeout) {
  if (!self.in_gate && self.busy == 0) return event.wait_until(holds, timeout);
  const process::Blocked blocked;
  return event.wait_until(holds, timeout);
}

}  // namespace nv::commit
