/* For programs that are built with the flags from `pkg-config nvthreads-checked`; see docs/checked.md.
 *
 * Those flags define NVTHREADS_CHECKED. Without them, this header changes nothing.
 *
 * What is checked, in the persistent heap, spaces and pools
 *   - The loads and stores of all code that was compiled with the flags. An object's end is exact to the
 *     byte, and at least 16 bytes lie between objects.
 *   - memcpy, memmove, mempcpy, memset, bzero, explicit_bzero, memcmp, bcmp, memchr, memrchr, memmem, nvwrite
 *     and nvrecover.
 *   - strlen, strcpy, stpcpy, strcat, strdup, strcmp, strcasecmp and their n forms; strchr, strchrnul,
 *     strrchr, strstr, strpbrk, strspn and strcspn.
 *   - read, write, pread, pwrite, recv, send, fread, fwrite, fgets, fputs and puts; the %s and the output of
 *     printf, fprintf, sprintf, snprintf and their v forms.
 *   - Most of those also in the forms that _FORTIFY_SOURCE gives them.
 *   - Each commit, for aligned words from 4 GiB up that would dangle. The first 16 such objects get a
 *     warning. NVTHREADS_PERSIST=heap turns that off.
 *
 * Freed memory is not reused until its thread has freed another NVTHREADS_QUARANTINE, and a new run passes
 * over as much of what earlier runs freed. In spaces and pools, the last 16 frees of this run are held back.
 * A crash leaks none of it. nvrealloc() always moves. A report can say who made the last 4,096 frees.
 *
 * What is not checked
 *   - Volatile memory, the blocks inside a domain, and a forked child's copies of spaces and pools.
 *   - Calls from shared libraries that were not linked with the flags.
 *   - An access inside another live object, and some misaligned ones that only end beyond their object.
 *   - The end of an object from NVTHREADS_CHECKS=0 or format 1, which counts as filling its block. One from
 *     any other unchecked program has only 8 bytes after it.
 *   - A free range of over 64 MiB, except for its first and last 32 MiB.
 *
 * The shadow memory needs /dev/zero, and the 16 TiB of addresses from 96 TiB, which ulimit -v must allow. It
 * takes up to an eighth of the heap's size in memory. Each access to a space or pool costs a call.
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
