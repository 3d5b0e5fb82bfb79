/* For programs that are built with the flags from `pkg-config nvthreads-checked`; see docs/checked.md.
 *
 * Those flags define NVTHREADS_CHECKED. Without them, this header changes nothing.
 */
#ifndef NVCHECKED_H
#define NVCHECKED_H

/* Before a function: its own loads and stores are not checked. Those of what it calls are, memcpy() too. */
#ifdef NVTHREADS_CHECKED
#define NVTHREADS_UNCHECKED __attribute__((no_sanitize("kernel-address")))
#else
#define NVTHREADS_UNCHECKED
#endif

#endif
