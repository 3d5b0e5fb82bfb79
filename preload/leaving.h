// Exits and execs that the gate may not see, because the runtime sleeps.
#pragma once

#include <cerrno>

#include "commit/substitute.h"
#include "commit/succession/heir.h"

namespace nv::preload {

// Returns the status to exit with.
inline int prepare_to_exit(int status) {
  if (commit::substitute != nullptr) return commit::substitute->finish_exit(status);
  commit::prepare_heir_to_leave(false);
  return status;
}

template <class Call>
auto exec_by(Call call) -> decltype(call()) {
  if (commit::substitute == nullptr) {
    commit::prepare_heir_to_leave(true);
    return call();
  }
  if (const long refusal = commit::substitute->leave_by_exec(); refusal != 0) {
    errno = static_cast<int>(-refusal);
    return -1;
  }
  const auto result = call();
  commit::substitute->stay_after_exec();
  return result;
}

}  // namespace nv::preload
