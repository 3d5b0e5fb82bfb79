// The shapes of the interposed synchronisation calls. Each takes the name of the call to make on the object
// or its proxy.
#pragma once

#include <pthread.h>
#include <threads.h>

#include "commit/regions/abandoned.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "commit/source.h"
#include "commit/substitute.h"
#include "commit/succession/heir.h"
#include "next.h"
#include "plain_mutex.h"
#include "runtime/runtime.h"

// Unlike pthread_cleanup_push, these need neither exceptions nor setjmp.
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);  // NOLINT: glibc's
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);                      // NOLINT

namespace nv::preload {

inline int type_of(const volatile void* /*object*/) { return 0; }
inline int type_of(const pthread_mutex_t* mutex) { return mutex->__data.__kind; }
inline int type_of(const mtx_t* mutex) { return type_of(reinterpret_cast<const pthread_mutex_t*>(mutex)); }
inline int type_of(const pthread_rwlock_t* lock) { return static_cast<int>(lock->__data.__flags); }

using commit::identity_of;

template <class T>
[[gnu::always_inline]] inline T* proxy(T* object) {
  if (!commit::proxied.contains(address_of(object))) [[likely]] {
    return object;
  }
  return static_cast<T*>(commit::find_proxy(at(address_of(object)), sizeof(T), type_of(object)));
}

inline void forget_proxy(const volatile void* object) {
  if (!commit::proxied.contains(address_of(object))) return;
  commit::wake_heir();
  process::in_runtime([&] { commit::drop_proxies(ByteRange::sized(address_of(object), 1)); });
}

// Whoever gives up a mutex whose owner has died takes on what that left.
template <class T>
void note_discarding(T* object) {
  if constexpr (std::is_same_v<T, pthread_mutex_t>) {
    if (commit::has_abandoned_update()) commit::take_over_update(proxy(object));
  }
}

inline int make_consistent(pthread_mutex_t* mutex) {
  const int result = next<"pthread_mutex_consistent">(proxy(mutex));
  if (result == 0 && commit::has_abandoned_update()) commit::take_over_update(proxy(mutex));
  return result;
}

// The object itself keeps its initial state, from which its proxy is made. A program that may not write it
// initialises the proxy.
template <Name kName, Name kVersion = "", class T, class... Arguments>
int initialise(T* object, Arguments... arguments) {
  if (commit::in_region() || commit::substitute != nullptr) commit::forget_held(identity_of(object));
  note_discarding(object);
  forget_proxy(object);
  return next<kName, int, kVersion>(commit::only_reads() ? proxy(object) : object, arguments...);
}

template <Name kName, Name kVersion = "", class T>
int destroy(T* object) {
  const int result = next<kName, int, kVersion>(proxy(object));
  if (result != 0) return result;
  note_discarding(object);
  forget_proxy(object);
  commit::stop_ignoring(ByteRange::sized(address_of(identity_of(object)), 1));
  return 0;
}

template <Name kName, class T, class... Arguments>
[[gnu::always_inline]] inline int try_lock(T* lock, Arguments... arguments) {
  T* object = proxy(lock);
  const int result =
      sizeof...(arguments) == 0 && lock_plainly(object) ? 0 : next<kName>(object, arguments...);
  if (result == 0 || result == EOWNERDEAD) [[likely]] {
    commit::locked(object == lock ? at(address_of(lock)) : identity_of(lock));
  }
  return result;
}

template <Name kName, class T, class... Arguments>
[[gnu::always_inline]] inline int lock(T* lock, Arguments... arguments) {
  commit::locking();
  return try_lock<kName>(lock, arguments...);
}

// Recursive, error-checking, robust and priority mutexes refuse an unlock by another thread.
inline bool is_transferable(int mutex_type) {
  constexpr int kChecksOwner = 0x70;
  const int kind = mutex_type & 3;
  return (mutex_type & kChecksOwner) == 0 && kind != PTHREAD_MUTEX_RECURSIVE &&
         kind != PTHREAD_MUTEX_ERRORCHECK;
}

template <Name kName, class T>
[[gnu::always_inline]] inline int unlock_object(T* object) {
  return unlock_plainly(object) ? 0 : next<kName>(object);
}

template <Name kName, class T>
[[gnu::noinline]] int unlock_and_release(T* lock) {
  if (runtime::state.unlock_wakes && !process::self.busy) runtime::need_threads();
  const bool held = commit::unlocking(identity_of(lock),
                                      std::is_same_v<T, pthread_rwlock_t> || is_transferable(type_of(lock)));
  const int result = unlock_object<kName>(proxy(lock));
  if (held) commit::unlocked();
  return result;
}

template <Name kName, class T>
[[gnu::always_inline]] inline int unlock(T* lock) {
  if (commit::proxied.contains(address_of(lock))) [[unlikely]] {
    return commit::unlocks_plainly(identity_of(lock)) ? unlock_object<kName>(proxy(lock))
                                                      : unlock_and_release<kName>(lock);
  }
  if (!commit::unlocks_plainly(at(address_of(lock)))) [[unlikely]] {
    return unlock_and_release<kName>(lock);
  }
  return unlock_object<kName>(lock);
}

// The mutex is held again on return, and also when the thread is cancelled.
template <Name kName, Name kVersion = "", class Condition, class Mutex, class... Arguments>
int wait(Condition* condition, Mutex* mutex, Arguments... arguments) {
  if (!commit::unlocking(identity_of(mutex), false))
    return next<kName, int, kVersion>(proxy(condition), proxy(mutex), arguments...);
  const commit::Wait kind = commit::waiting();
  if (kind == commit::Wait::kSkip) [[unlikely]] {
    // To the program, this is a spurious wake-up.
    next<"pthread_mutex_unlock">(proxy(mutex));
    commit::unlocked();
    return lock<"pthread_mutex_lock">(mutex);
  }
  _pthread_cleanup_buffer cleanup{};
  _pthread_cleanup_push(
      &cleanup, [](void* held) { commit::locked(identity_of(held)); }, mutex);
  const int result = next<kName, int, kVersion>(proxy(condition), proxy(mutex), arguments...);
  // Letting go of a mutex whose owner has died would ruin it.
  const bool acknowledges =
      kind == commit::Wait::kThenAcknowledge && result != ENOTRECOVERABLE && result != EOWNERDEAD;
  _pthread_cleanup_pop(&cleanup, result != ENOTRECOVERABLE && !acknowledges ? 1 : 0);
  if (!acknowledges) return result;
  // To the program, the mutex only took longer to come back.
  next<"pthread_mutex_unlock">(proxy(mutex));
  commit::woken();
  const int relocked = lock<"pthread_mutex_lock">(mutex);
  return relocked != 0 ? relocked : result;
}

// For a call that returns 0 when it has waited successfully.
template <Name kName, class T, class... Arguments>
int acquire(T* object, Arguments... arguments) {
  const int result = next<kName>(proxy(object), arguments...);
  if (result == 0) commit::acquired(object);
  return result;
}

}  // namespace nv::preload
