// The functions of smv_lib.h.
#pragma GCC visibility push(default)
#include "smv_lib.h"
#pragma GCC visibility pop

#include <dlfcn.h>

#include "api/entry.h"
#include "commit/segments/segments.h"
#include "features/views/allocation.h"
#include "features/views/persistent.h"
#include "features/views/tables.h"
#include "features/views/threads.h"
#include "features/views/views.h"
#include "os/loading/loader.h"
#include "runtime/real_functions.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using api::fail;
using views::kAllPrivileges;
using views::kEverything;
using views::kJoined;

namespace {

static_assert(MEMDOM_READ == views::kRead && MEMDOM_WRITE == views::kWrite &&
              MEMDOM_EXECUTE == views::kExecute && MEMDOM_ALLOCATE == views::kAllocate);

template <class Work>
int with_views(Work work) {
  views::need_views();
  long result = 0;
  process::in_runtime([&] { result = work(); });
  return result < 0 ? fail(result, -1) : static_cast<int>(result);
}

// Returns the privileges that the view then has.
int change(int memdom, int smv, unsigned long named, unsigned long keep, unsigned long add) {
  if ((named & ~static_cast<unsigned long>(kAllPrivileges)) != 0) return fail(EINVAL, -1);
  const int result =
      with_views([&] { return views::change_privileges(memdom, smv, keep & kEverything, add); });
  return result < 0 ? result : result & kAllPrivileges;
}

int as_status(int result) { return result < 0 ? -1 : 0; }

int start_thread(int view, pthread_t* thread, runtime::ThreadFunction function, void* argument) {
  const auto create = reinterpret_cast<decltype(&pthread_create)>(runtime::real_function("pthread_create"));
  if (const int error = views::plan_thread(view, nullptr, function)) return error;
  views::start_threads_in(views::segment_of_view(view));
  const int error = create(thread, nullptr, function, argument);
  views::drop_unused_plan();
  views::start_threads_in(0);
  return error;
}

bool may_allocate(int memdom) {
  views::need_views();
  return api::status_of(views::check_privileges(memdom, views::kAllocate)) == 0;
}

}  // namespace

int smv_main_init(int allow_global) {
  return with_views([&] { return views::set_global_access(allow_global != 0); });
}

int smv_create() { return with_views(views::create_view); }

int smv_kill(int smv) {
  return with_views([&] { return views::kill_view(smv); });
}

int smv_exists(int smv) {
  return with_views([&] { return views::is_open_view(smv) ? 1 : 0; });
}

int smv_self() { return views::own_view; }

int smv_join_domain(int memdom, int smv) { return as_status(change(memdom, smv, 0, kEverything, kJoined)); }

int smv_leave_domain(int memdom, int smv) { return as_status(change(memdom, smv, 0, 0, 0)); }

int smv_is_in_domain(int memdom, int smv) {
  return with_views([&] { return views::privileges_of(memdom, smv) > 0 ? 1 : 0; });
}

int smvthread_create(int smv, pthread_t* thread, void* (*fn)(void*), void* arg) {
  if (thread == nullptr || fn == nullptr || smv < NEW_SMV) return fail(EINVAL, -1);
  views::need_views();
  const int view = smv == NEW_SMV ? smv_create() : smv;
  if (view < 0) return -1;
  const int error = start_thread(view, thread, fn, arg);
  if (error != 0 && smv == NEW_SMV) smv_kill(view);
  return error != 0 ? fail(error, -1) : view;
}

int smv_delegate(int smv, bool allow) {
  return with_views([&] { return views::delegate(smv, allow); });
}

int smv_enter(int smv) {
  return with_views([&] { return views::enter(smv); });
}

// The store's descriptors must be known to the filter.
int smv_seal(int smv) {
  views::need_views();
  if (runtime::may_open_store() && views::is_manager()) runtime::need_store();
  return with_views([&] { return views::seal(smv); });
}

int memdom_create() { return with_views(views::create_domain); }

int memdom_create_persistent(const char* name) {
  if (name == nullptr || name[0] == '\0') return fail(EINVAL, -1);
  views::need_views();
  if (!runtime::own_store() || !views::is_manager()) return fail(EPERM, -1);
  runtime::need_store();
  return with_views([&] { return views::open_persistent_domain(name); });
}

int memdom_kill(int memdom) {
  return with_views([&] { return views::kill_domain(memdom); });
}

int memdom_main_id() { return views::kMainDomain; }

int memdom_private_id() { return with_views(views::private_domain); }

int memdom_query_id(const void* data) {
  return views::owns(data) ? views::find_domain(data) : views::kMainDomain;
}

void* memdom_alloc(int memdom, unsigned long size) {
  return may_allocate(memdom) ? views::allocate(memdom, {size, 16, true}) : nullptr;
}

// The original library frees what malloc returned too.
void memdom_free(void* data) {
  if (!views::owns(data))
    return reinterpret_cast<decltype(&free)>(os::find_symbol(RTLD_DEFAULT, "free"))(data);
  if (may_allocate(views::find_domain(data))) views::scrub_and_deallocate(data);
}

void* memdom_root(int memdom, unsigned long size) {
  return may_allocate(memdom) ? views::find_root(memdom, size) : nullptr;
}

int memdom_use(int memdom) {
  if (!runtime::sees_malloc()) return fail(ENOTSUP, -1);
  return with_views([&] { return views::use_domain(memdom); });
}

int memdom_priv_add(int memdom, int smv, unsigned long privs) {
  return as_status(change(memdom, smv, privs, kEverything, privs));
}

int memdom_priv_del(int memdom, int smv, unsigned long privs) {
  return as_status(change(memdom, smv, privs, ~privs, 0));
}

int memdom_priv_mod(int memdom, int smv, unsigned long privs) {
  return as_status(change(memdom, smv, privs, kJoined, privs));
}

int memdom_priv_get(int memdom, int smv) {
  const int result = with_views([&] { return views::privileges_of(memdom, smv); });
  return result < 0 ? result : result & kAllPrivileges;
}

int memdom_priv_grant(int memdom, int smv, int privs) {
  return change(memdom, smv, privs, kEverything, kJoined | privs);
}

int memdom_priv_revoke(int memdom, int smv, int privs) { return change(memdom, smv, privs, ~privs, 0); }
