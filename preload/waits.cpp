// Condition variables, barriers, semaphores and once: the calls that release and acquire without making a
// region.
#include <semaphore.h>

#include "sync.h"

using namespace nv;           // NOLINT(google-build-using-namespace): this file's own names are all global
using namespace nv::preload;  // NOLINT(google-build-using-namespace)
using Cond = pthread_cond_t;
using Mutex = pthread_mutex_t;
using Time = const timespec*;

namespace {

constexpr Name kOld = "GLIBC_2.2.5";
constexpr Name kNew = "GLIBC_2.3.2";

// The condition variable of before glibc 2.3.2 is a pointer to a current one.
struct OldCond {
  void* current;
};

int pass_barrier(pthread_barrier_t* barrier) {
  commit::releasing(barrier);
  const int result = next<"pthread_barrier_wait">(proxy(barrier));
  commit::acquired(barrier);
  return result;
}

int post(sem_t* semaphore) {
  commit::releasing(semaphore);
  return next<"sem_post">(proxy(semaphore));
}

// Unlike the other waits, this one can be ended by a signal handler; see process/standstill.h.
int wait_for_post(sem_t* semaphore) {
  process::self.thread->call.is_for_semaphore.store(true, std::memory_order_relaxed);
  const int result = acquire<"sem_wait">(semaphore);
  process::self.thread->call.is_for_semaphore.store(false, std::memory_order_relaxed);
  return result;
}

struct OnceCall {
  pthread_once_t* once;
  void (*function)();
};
NV_THREAD_STATE(OnceCall, once_call, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The release must come before the C library marks the work as done.
int run_once(pthread_once_t* once, void (*function)()) {
  if (commit::substitute != nullptr)
    return next<"pthread_once">(commit::substitute->find_proxy_of_once(once), function);
  pthread_once_t* state = proxy(once);
  if (state != once) commit::reset_once_if_unmarked(once, state);
  const OnceCall outer = std::exchange(once_call, {once, function});
  const int result = next<"pthread_once">(
      state, +[] {
        const OnceCall call = once_call;
        call.function();
        if (proxy(call.once) != call.once) commit::mark_once(call.once);
        commit::releasing(call.once);
      });
  once_call = outer;
  commit::acquired(once);
  return result;
}

}  // namespace

// clang-format off
NV_INTERPOSE int nv_pthread_cond_init(Cond* c, const pthread_condattr_t* a) { return initialise<"pthread_cond_init", kNew>(c, a); }
NV_INTERPOSE int nv_pthread_cond_destroy(Cond* c) { return destroy<"pthread_cond_destroy", kNew>(c); }
NV_INTERPOSE int nv_pthread_cond_signal(Cond* c) { return next<"pthread_cond_signal", int, kNew>(proxy(c)); }
NV_INTERPOSE int nv_pthread_cond_broadcast(Cond* c) { return next<"pthread_cond_broadcast", int, kNew>(proxy(c)); }
NV_INTERPOSE int nv_pthread_cond_wait(Cond* c, Mutex* m) { return wait<"pthread_cond_wait", kNew>(c, m); }
NV_INTERPOSE int nv_pthread_cond_timedwait(Cond* c, Mutex* m, Time t) { return wait<"pthread_cond_timedwait", kNew>(c, m, t); }
NV_INTERPOSE int nv_pthread_cond_clockwait(Cond* c, Mutex* m, clockid_t k, Time t) { return wait<"pthread_cond_clockwait">(c, m, k, t); }

NV_INTERPOSE int nv_old_cond_init(OldCond* c, const pthread_condattr_t* a) { return initialise<"pthread_cond_init", kOld>(c, a); }
NV_INTERPOSE int nv_old_cond_destroy(OldCond* c) { return destroy<"pthread_cond_destroy", kOld>(c); }
NV_INTERPOSE int nv_old_cond_signal(OldCond* c) { return next<"pthread_cond_signal", int, kOld>(proxy(c)); }
NV_INTERPOSE int nv_old_cond_broadcast(OldCond* c) { return next<"pthread_cond_broadcast", int, kOld>(proxy(c)); }
NV_INTERPOSE int nv_old_cond_wait(OldCond* c, Mutex* m) { return wait<"pthread_cond_wait", kOld>(c, m); }
NV_INTERPOSE int nv_old_cond_timedwait(OldCond* c, Mutex* m, Time t) { return wait<"pthread_cond_timedwait", kOld>(c, m, t); }

NV_INTERPOSE int nv_cnd_init(cnd_t* c) { return initialise<"cnd_init">(c); }
NV_INTERPOSE void nv_cnd_destroy(cnd_t* c) { destroy<"pthread_cond_destroy", kNew>(c); }
NV_INTERPOSE int nv_cnd_signal(cnd_t* c) { return next<"cnd_signal">(proxy(c)); }
NV_INTERPOSE int nv_cnd_broadcast(cnd_t* c) { return next<"cnd_broadcast">(proxy(c)); }
NV_INTERPOSE int nv_cnd_wait(cnd_t* c, mtx_t* m) { return wait<"cnd_wait">(c, m); }
NV_INTERPOSE int nv_cnd_timedwait(cnd_t* c, mtx_t* m, Time t) { return wait<"cnd_timedwait">(c, m, t); }

NV_INTERPOSE int nv_pthread_barrier_init(pthread_barrier_t* b, const pthread_barrierattr_t* a, unsigned n) { return initialise<"pthread_barrier_init">(b, a, n); }
NV_INTERPOSE int nv_pthread_barrier_destroy(pthread_barrier_t* b) { return destroy<"pthread_barrier_destroy">(b); }
NV_INTERPOSE int nv_pthread_barrier_wait(pthread_barrier_t* b) { return pass_barrier(b); }

NV_INTERPOSE int nv_sem_init(sem_t* s, int shared, unsigned value) { return initialise<"sem_init">(s, shared, value); }
NV_INTERPOSE int nv_sem_destroy(sem_t* s) { return destroy<"sem_destroy">(s); }
NV_INTERPOSE int nv_sem_getvalue(sem_t* s, int* value) { return next<"sem_getvalue">(proxy(s), value); }
NV_INTERPOSE int nv_sem_post(sem_t* s) { return post(s); }
NV_INTERPOSE int nv_sem_wait(sem_t* s) { return wait_for_post(s); }
NV_INTERPOSE int nv_sem_trywait(sem_t* s) { return acquire<"sem_trywait">(s); }
NV_INTERPOSE int nv_sem_timedwait(sem_t* s, Time t) { return acquire<"sem_timedwait">(s, t); }
NV_INTERPOSE int nv_sem_clockwait(sem_t* s, clockid_t k, Time t) { return acquire<"sem_clockwait">(s, k, t); }

// A once_flag is a pthread_once_t.
NV_INTERPOSE int nv_pthread_once(pthread_once_t* o, void (*f)()) { return run_once(o, f); }
NV_INTERPOSE void nv_call_once(pthread_once_t* o, void (*f)()) { run_once(o, f); }
// clang-format on
