// What the functions of the public headers share.
#pragma once

#pragma GCC visibility push(default)
#include "nvthreads.h"
#pragma GCC visibility pop

#include <cstring>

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

// The work returns a negated errno value if it fails. This returns that as -1 and errno.
template <class Work>
long with_spaces(Work work) {
  long result = need_spaces();
  if (result == 0) process::in_runtime([&] { result = work(); });
  return result < 0 ? fail(result, -1L) : result;
}

// Returns 0 or an errno value.
inline int check_name(const char* name, size_t longest) {
  if (name == nullptr || name[0] == '\0') return EINVAL;
  return strnlen(name, longest + 1) > longest ? ENAMETOOLONG : 0;
}

}  // namespace nv::api
