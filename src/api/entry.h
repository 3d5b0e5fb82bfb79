// What the functions of the public headers share.
#pragma once

#pragma GCC visibility push(default)
#include "nvthreads.h"
#pragma GCC visibility pop

#include "api/runtime.h"
#include "process/self.h"

namespace nv::api {

template <class Result = void*>
Result fail(long error, Result result = {}) {
  errno = static_cast<int>(error < 0 ? -error : error);
  return result;
}

inline int status_of(long error) { return error == 0 ? 0 : fail(error, -1); }

template <class Work>
auto with_store(Work work) {
  need_store();
  decltype(work()) result{};
  process::in_runtime([&] { result = work(); });
  return result;
}

}  // namespace nv::api
