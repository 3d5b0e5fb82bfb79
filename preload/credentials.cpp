// The calls that change the user or group. The C library has every other thread read its request from the
// caller's stack, so that must not be a private one.
#include <grp.h>

#include <climits>

#include "next.h"
#include "process/self.h"
#include "runtime/thread_calls.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

template <preload::Name kName, class... Arguments>
int change(Arguments... arguments) {
  Address top = 0;
  for (runtime::ThreadCallObserver* observer : runtime::thread_call_observers)
    top = std::max(top, observer->top_of_first_stack());
  int result = 0;
  const auto call = [&] { result = preload::next<kName>(arguments...); };
  top != 0 ? process::call_on_stack(top, call) : call();
  return result;
}

int set_groups(size_t count, const gid_t* groups) {
  if (runtime::thread_call_observers.empty() || count > NGROUPS_MAX || groups == nullptr)
    return change<"setgroups">(count, groups);
  auto* copy = preload::next<"calloc", gid_t*>(count + 1, sizeof *groups);
  if (copy == nullptr) return -1;
  std::copy_n(groups, count, copy);
  const int result = change<"setgroups">(count, copy);
  preload::next<"free", void>(copy);
  return result;
}

}  // namespace

// clang-format off
NV_INTERPOSE int nv_setuid(uid_t u) { return change<"setuid">(u); }
NV_INTERPOSE int nv_seteuid(uid_t e) { return change<"seteuid">(e); }
NV_INTERPOSE int nv_setreuid(uid_t r, uid_t e) { return change<"setreuid">(r, e); }
NV_INTERPOSE int nv_setresuid(uid_t r, uid_t e, uid_t s) { return change<"setresuid">(r, e, s); }
NV_INTERPOSE int nv_setgid(gid_t g) { return change<"setgid">(g); }
NV_INTERPOSE int nv_setegid(gid_t e) { return change<"setegid">(e); }
NV_INTERPOSE int nv_setregid(gid_t r, gid_t e) { return change<"setregid">(r, e); }
NV_INTERPOSE int nv_setresgid(gid_t r, gid_t e, gid_t s) { return change<"setresgid">(r, e, s); }
NV_INTERPOSE int nv_setgroups(size_t n, const gid_t* groups) { return set_groups(n, groups); }
NV_INTERPOSE int nv_initgroups(const char* user, gid_t g) { return change<"initgroups">(user, g); }
// clang-format on
