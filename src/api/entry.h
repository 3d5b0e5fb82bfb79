// What the functions of the public headers share.
#pragma once

#pragma GCC visibility push(default)
#include "nvthreads.h"
#pragma GCC visibility pop

#include <cstring>

#include "process/self.h"
#include "runtime/runtime.h"

namespace nv::api {

template <class Result = void*>
Result fail(long error, Result result = {}) {
  errno = static_cast<int>(error < 0 ? -error : error);
  return result;
}

inline int status_of(long error) { return error == 0 ? 0 : fail(error, -1); }

template <class Work>
auto with_store(Work work, const void* caller = __builtin_return_address(0)) {
  runtime::need_store();
  decltype(work()) result{};
  process::in_runtime([&] { result = work(); }, caller);
  return result;
}

// Returns 0 or an errno value.
inline int check_name(const char* name, size_t longest) {
  if (name == nullptr || name[0] == '\0') return EINVAL;
  return strnlen(name, longest + 1) > longest ? ENAMETOOLONG : 0;
}

}  // namespace nv::api
