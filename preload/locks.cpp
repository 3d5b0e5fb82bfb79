// Mutexes, rwlocks and spinlocks: the calls that make regions.
#include "sync.h"

using namespace nv::preload;  // NOLINT(google-build-using-namespace): this file's own names are all global
using Mutex = pthread_mutex_t;
using RwLock = pthread_rwlock_t;
using Spin = pthread_spinlock_t;
using Time = const timespec*;

// clang-format off
NV_INTERPOSE int nv_pthread_mutex_init(Mutex* m, const pthread_mutexattr_t* a) { return initialise<"pthread_mutex_init">(m, a); }
NV_INTERPOSE int nv_pthread_mutex_destroy(Mutex* m) { return destroy<"pthread_mutex_destroy">(m); }
NV_INTERPOSE int nv_pthread_mutex_lock(Mutex* m) { return lock<"pthread_mutex_lock">(m); }
NV_INTERPOSE int nv_pthread_mutex_trylock(Mutex* m) { return try_lock<"pthread_mutex_trylock">(m); }
NV_INTERPOSE int nv_pthread_mutex_timedlock(Mutex* m, Time t) { return lock<"pthread_mutex_timedlock">(m, t); }
NV_INTERPOSE int nv_pthread_mutex_clocklock(Mutex* m, clockid_t c, Time t) { return lock<"pthread_mutex_clocklock">(m, c, t); }
NV_INTERPOSE int nv_pthread_mutex_unlock(Mutex* m) { return unlock<"pthread_mutex_unlock">(m); }
NV_INTERPOSE int nv_pthread_mutex_consistent(Mutex* m) { return make_consistent(m); }
NV_INTERPOSE int nv_pthread_mutex_getprioceiling(Mutex* m, int* p) { return next<"pthread_mutex_getprioceiling">(proxy(m), p); }
NV_INTERPOSE int nv_pthread_mutex_setprioceiling(Mutex* m, int p, int* old) { return next<"pthread_mutex_setprioceiling">(proxy(m), p, old); }

NV_INTERPOSE int nv_pthread_rwlock_init(RwLock* l, const pthread_rwlockattr_t* a) { return initialise<"pthread_rwlock_init">(l, a); }
NV_INTERPOSE int nv_pthread_rwlock_destroy(RwLock* l) { return destroy<"pthread_rwlock_destroy">(l); }
NV_INTERPOSE int nv_pthread_rwlock_rdlock(RwLock* l) { return lock<"pthread_rwlock_rdlock">(l); }
NV_INTERPOSE int nv_pthread_rwlock_wrlock(RwLock* l) { return lock<"pthread_rwlock_wrlock">(l); }
NV_INTERPOSE int nv_pthread_rwlock_tryrdlock(RwLock* l) { return try_lock<"pthread_rwlock_tryrdlock">(l); }
NV_INTERPOSE int nv_pthread_rwlock_trywrlock(RwLock* l) { return try_lock<"pthread_rwlock_trywrlock">(l); }
NV_INTERPOSE int nv_pthread_rwlock_timedrdlock(RwLock* l, Time t) { return lock<"pthread_rwlock_timedrdlock">(l, t); }
NV_INTERPOSE int nv_pthread_rwlock_timedwrlock(RwLock* l, Time t) { return lock<"pthread_rwlock_timedwrlock">(l, t); }
NV_INTERPOSE int nv_pthread_rwlock_clockrdlock(RwLock* l, clockid_t c, Time t) { return lock<"pthread_rwlock_clockrdlock">(l, c, t); }
NV_INTERPOSE int nv_pthread_rwlock_clockwrlock(RwLock* l, clockid_t c, Time t) { return lock<"pthread_rwlock_clockwrlock">(l, c, t); }
NV_INTERPOSE int nv_pthread_rwlock_unlock(RwLock* l) { return unlock<"pthread_rwlock_unlock">(l); }

NV_INTERPOSE int nv_pthread_spin_init(Spin* s, int shared) { return initialise<"pthread_spin_init">(s, shared); }
NV_INTERPOSE int nv_pthread_spin_destroy(Spin* s) { return destroy<"pthread_spin_destroy">(s); }
NV_INTERPOSE int nv_pthread_spin_lock(Spin* s) { return lock<"pthread_spin_lock">(s); }
NV_INTERPOSE int nv_pthread_spin_trylock(Spin* s) { return try_lock<"pthread_spin_trylock">(s); }
NV_INTERPOSE int nv_pthread_spin_unlock(Spin* s) { return unlock<"pthread_spin_unlock">(s); }

// glibc's C11 calls do not go through the exported pthread ones. An mtx_t is a pthread_mutex_t.
NV_INTERPOSE int nv_mtx_init(mtx_t* m, int type) { return initialise<"mtx_init">(m, type); }
NV_INTERPOSE void nv_mtx_destroy(mtx_t* m) { destroy<"pthread_mutex_destroy">(m); }
NV_INTERPOSE int nv_mtx_lock(mtx_t* m) { return lock<"mtx_lock">(m); }
NV_INTERPOSE int nv_mtx_trylock(mtx_t* m) { return try_lock<"mtx_trylock">(m); }
NV_INTERPOSE int nv_mtx_timedlock(mtx_t* m, Time t) { return lock<"mtx_timedlock">(m, t); }
NV_INTERPOSE int nv_mtx_unlock(mtx_t* m) { return unlock<"mtx_unlock">(m); }
// clang-format on
