// The calls that change the user or group. The C library has every other thread read its request from the
// caller's stack, so that must not be a private one.
#include <grp.h>

#include <climits>

#include "features/views/threads.h"
#include "next.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

template <class Call>
int on_shared_stack(Call call) {
  const Address top = views::started ? views::shared_stack_top() : 0;
  if (top == 0) return call();
  int result = 0;
  process::call_on_stack(top, [&] { result = call(); });
  return result;
}

template <preload::Name kName, class... Arguments>
int change(Arguments... arguments) {
  return on_shared_stack([&] { return preload::next<kName>(arguments...); });
}

int set_groups(size_t count, const gid_t* groups) {
  if (!views::started || count > NGROUPS_MAX || groups == nullptr) return change<"setgroups">(count, groups);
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
