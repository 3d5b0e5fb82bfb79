/* Pools: persistent memory that is within the program's reach only while it is attached.
 *
 *   nvpool* pool = nvpool_open("accounts");
 *   if (pool == NULL) pool = nvpool_create("accounts", 1 << 30);
 *   nvpool_attach(pool, NVPOOL_READ_WRITE);
 *   struct bank* bank = nvpool_pointer(nvpool_root(pool, sizeof *bank));
 *   bank->total += 1;
 *   nvpool_detach(pool);
 *
 * What is promised
 *   - All that nvthreads.h promises holds for pools. Attaching and detaching end no region.
 *   - An id is valid in every run, wherever its pool lies, and may be stored anywhere.
 *   - A pool lies at a new random address each time that it comes to be attached. When the last detach
 *     returns, a pointer into it is reported on stderr and raises SIGSEGV, in every thread.
 *   - A pool is never executable.
 *   - In a reader (see nvreadonly), attaching fails with ESTALE once a refresh has found the pool destroyed.
 *
 * What is not
 *   - A pointer into a pool must not be stored in persistent memory, or kept across a detach. Nor may a lock
 *     in the pool be held across one.
 *   - A pool has one allocator. A region that allocates or frees there comes to depend on those that did so
 *     before, which can then no longer be aborted. Outside a region, what a thread has written up to such a
 *     call, or up to a later detach, may commit before its next release.
 *   - Without protection keys, a detached pool is only hidden. docs/pools.md has the threat model.
 *   - A forked child has a copy of the pools that its thread was using, and a sealed thread has none. The
 *     functions fail with EPERM in both, unless the child can take the store over. None may be called from a
 *     signal handler.
 *
 * A store has up to 65,535 pools. The limits in petamem.h on data, addresses and uses apply to them too.
 * Attaching and detaching take the same time for any size, but with private or shared pages the first writes
 * after an attach take page faults, which nvwrite() avoids with private pages.
 *
 * A call that fails returns -1, NULL or NVPOOL_NULL, with errno: EINVAL for a pool that is not open, and
 * ENOMEM if there is no room.
 */
#ifndef NVPOOL_H
#define NVPOOL_H

#include <errno.h>

#include "nvchecked.h"
#include "nvthreads.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nvpool nvpool; /* NOLINT(modernize-use-using) */
typedef uint64_t nvpool_id;   /* NOLINT(modernize-use-using) */

#define NVPOOL_NULL ((nvpool_id)0)
/* The longest name of a pool, in bytes. */
#define NVPOOL_NAME_MAX 255

/* Creates and opens a pool of `size` bytes, up to 250 GiB. An object takes 32 more than its own size, rounded
 * up to a size class. Those go in steps of 16 bytes up to 128, then in four steps to each doubling up to
 * 16 KiB, and then in steps of 64 KiB. A pool takes memory and disk only as it is written, so be generous. It
 * is part of the caller's region. EEXIST if the name is taken. */
nvpool* nvpool_create(const char* name, size_t size);
/* ENOENT if there is none. Opening a pool again gives the same handle, to be closed once more. */
nvpool* nvpool_open(const char* name);
/* The last close gives the pool's free memory back. It fails with EBUSY while the pool is attached. */
int nvpool_close(nvpool* pool);
/* Frees the pool and all that it holds. EBUSY while it is open. EDEADLK inside a region. */
int nvpool_destroy(const char* name);

enum { NVPOOL_READ_ONLY = 1, NVPOOL_READ_WRITE = 3 };

/* A pool is attached, at one address for all threads, while any thread has attached it more often than it has
 * detached it. A thread may write if one of its own attachments allows that, or if it has none and another
 * thread's does. EMFILE if 4,096 pools are attached. */
int nvpool_attach(nvpool* pool, int mode);
/* Undoes the calling thread's latest attachment; EINVAL if it has none. A thread's exit undoes them all. */
int nvpool_detach(nvpool* pool);

/* These three are part of the caller's region. They attach the pool for the call if the caller has not, and
 * fail with EACCES if it has, read-only, and they would write. Objects are zeroed and aligned to 16. */
nvpool_id nvpool_alloc(nvpool* pool, size_t size);
/* The object from which a later run finds the rest. The first call allocates it. EEXIST for another size. */
nvpool_id nvpool_root(nvpool* pool, size_t size);
/* ESTALE if it has been freed. Freeing NVPOOL_NULL does nothing. */
int nvpool_free(nvpool_id object);

/* The open pool that an id belongs to. */
nvpool* nvpool_of(nvpool_id object);
/* The id of the object that starts at this address in an attached pool, or NVPOOL_NULL and EINVAL. */
nvpool_id nvpool_id_of(const void* object);

/* For the inline functions only. */
extern const uintptr_t* const nvpool_places;

/* The object's address while its pool is attached; for a pool that is not, this is reported and faults.
 * Returns NULL for NVPOOL_NULL, and NULL and ESTALE for an object that has been freed, in later runs too.
 * That holds for 16,382 reuses of its block. If the memory has served another size meanwhile, a stale id is
 * accepted at most once in 16,383 times. */
NVTHREADS_UNCHECKED static inline void* nvpool_pointer(nvpool_id object) {
  nvpool_id* place;
  if (object == NVPOOL_NULL) return NULL;
  place = (nvpool_id*)(0x3d8000000000 + nvpool_places[object >> 48] + (object << 30 >> 26));
  if (__builtin_expect(place[-1] == object, 1)) return place;
  errno = ESTALE;
  return NULL;
}

/* The size that it was allocated with, under the same conditions, or 0. */
NVTHREADS_UNCHECKED static inline size_t nvpool_size(nvpool_id object) {
  const uint64_t* place = (const uint64_t*)nvpool_pointer(object);
  return place != NULL ? place[-2] : 0;
}

/* A window runs from the attach that finds the pool detached to the detach that leaves it so. Times are in
 * seconds, and include a window that is still open. */
struct nvpool_exposure {
  double attached; /* All windows together. */
  double share;    /* Of the time since this run first opened the pool, from 0 to 1. */
  double longest;
  uint64_t windows;
  uint64_t overruns; /* How often a thread gave up waiting for a window over its bound to close. */
  int entropy_bits;  /* The pool's address is one of about 2 to this power. */
  int has_key;       /* Whether the last detach locked it with a protection key. */
  uint64_t reserved[4];
};
int nvpool_exposure(nvpool* pool, struct nvpool_exposure* exposure);

/* Bounds the window, or lifts the bound with 0. Once a window is older, a thread that comes to attach the
 * pool, or to a safe point, first waits for the others to detach or reach theirs, so that the pool moves. It
 * waits for as long as the bound again, and at least a millisecond, and then counts an overrun. */
int nvpool_bound(nvpool* pool, double seconds);
/* Declares that the calling thread, which has the pool attached, keeps no pointer into it. Returns 1 if the
 * pool has moved, and otherwise 0. */
int nvpool_safepoint(nvpool* pool);

/* Attaches the pool until the end of the block. `name` is the pool, or NULL with errno if that failed. */
#define NVPOOL_SCOPE(name, pool, mode) \
  nvpool* const name __attribute__((cleanup(nvpool_end_scope), unused)) = nvpool_begin_scope(pool, mode)

static inline nvpool* nvpool_begin_scope(nvpool* pool, int mode) {
  return nvpool_attach(pool, mode) == 0 ? pool : NULL;
}
static inline void nvpool_end_scope(nvpool* const* pool) {
  if (*pool != NULL) nvpool_detach(*pool);
}

#ifdef __cplusplus
}

#include "nvpool.hpp"
#endif

#endif
