/* The interface of the original NVthreads, for programs that were written against it. New programs should
 * include nvthreads.h.
 *
 * A program that includes this header finds its objects again only after a crash of its own. After its clean
 * exit, its next run starts by freeing all that it had allocated, named or not. What other programs keep in
 * the same store stays. A program is known by its name, without the directory.
 */
#ifndef NVRECOVERY_H
#define NVRECOVERY_H

#include "nvthreads.h"

#ifdef __cplusplus
extern "C" {
#endif

/* nvcrashed(): whether this program's last run crashed, whoever has used the store since. */
bool isCrashed(void);

/* Commits what this thread has written and waits until it is durable. Inside a region, that happens when the
 * region ends. */
void nvcheckpoint(void);

/* The library looks for this symbol to learn that the program expects to start afresh. */
extern __attribute__((weak, visibility("default"))) const int nvthreads_starts_afresh;
/* NOLINTNEXTLINE(misc-definitions-in-headers): weak, so every file may define it */
const int nvthreads_starts_afresh = 1;

#ifdef __cplusplus
}

/* What nvrecover() returns here: callers keep it in an unsigned long or in a pointer. */
struct nvrecovered {
  void* object;
  operator unsigned long() const { return reinterpret_cast<unsigned long>(object); }
  template <class T>
  operator T*() const {
    return static_cast<T*>(object);
  }
  explicit operator bool() const { return object != NULL; }
};

inline nvrecovered nvrecover_either(void* dest, size_t size, const char* name) {
  nvrecovered result = {nvrecover(dest, size, name)};
  return result;
}
#define nvrecover(dest, size, name) nvrecover_either(dest, size, name)
#else
#define nvrecover(dest, size, name) __extension__({ (unsigned long)nvrecover(dest, size, name); })
#endif

#endif
