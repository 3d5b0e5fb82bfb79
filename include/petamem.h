/* Memory spaces: any number of persistent heaps that all lie at the same addresses.
 *
 * Each thread is in one space, and a new thread starts in its creator's. Globals, stacks, malloc and named
 * memory are the same in every space.
 *
 * What is promised
 *   - A space holds 1 TiB, and outlives the program. Pointers into it stay valid in every later program.
 *   - All that nvthreads.h promises holds for spaces. A switch ends no region, so a region that writes
 *     several spaces is recovered whole or not at all.
 *   - A switch concerns the calling thread alone.
 *
 * What is not
 *   - A pointer does not say which space it belongs to. In another space it leads to other bytes.
 *   - A space has one allocator. A region that allocates or frees there comes to depend on those that did so
 *     before, which can then no longer be aborted. Outside a region, what a thread has written up to such a
 *     call, or up to a later switch, may commit before its next release.
 *   - Grants keep honest programs from mistakes. Whoever may open the store's files can read and change every
 *     space.
 *   - One program at a time has the store. docs/spaces.md says how to pass a space along a pipeline.
 *   - A forked child has a copy of its thread's space, and a sealed thread has no space. These functions
 *     fail with EPERM in both, unless the child can take the store over. None may be called from a signal
 *     handler.
 *
 * Limits
 *   - A store has about a million spaces, and 256 persistent domains. Each name in a space counts as
 *     two of the store's.
 *   - Spaces and pools together can write to 14 TiB, counted in extents of 256 KiB, or under ulimit -v to
 *     fourteen times the heap's limit. Beyond that the program ends. Killing a space frees its share.
 *   - The addresses from 0x3c0000000000 to 0x540000000000 must be free. Under ulimit -v, a thread needs about
 *     24 GiB for the space that it is in.
 *   - A thread's stack or an asynchronous buffer may not lie in a space. mprotect() fails there with EACCES,
 *     and io_uring with EFAULT. A stream that is given a buffer there uses its own.
 *
 * A call that fails returns -1 or NULL, with errno: EINVAL for an id that does not exist, EACCES for a space
 * that this program may not enter, EPERM if it is denied otherwise, and ENOMEM if there is no room. A program
 * is known by the path of its executable, without symbolic links, or by NVTHREADS_IDENTITY. One that moves to
 * another directory keeps its spaces, if its old path is gone. A copy or a renamed one is another program,
 * unless its NVTHREADS_IDENTITY is the first one's path, which `nvthreads inspect` shows.
 */
#ifndef PETAMEM_H
#define PETAMEM_H

#include "nvthreads.h"
#include "smv_lib.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The longest name of an object, in bytes. */
#define PETAMEM_NAME_MAX 4000

/* Moves the calling thread into the program's main space, which the first run creates, and returns its id.
 * Every other function does that first for a thread that is in no space. */
int petamem_main_init(void);
/* petamem_persist(), after which the calling thread is in no space. */
int petamem_main_finalize(void);

/* Returns the id of an empty space that only this program may enter. It is part of the caller's region. */
int petamem_create(void);
/* Frees all that the space holds, with its containers and domains. Only its creator may. EBUSY for a main
 * space, and while a thread is in it. EDEADLK inside a region. */
int petamem_kill(int space);
/* Lets the program at this path enter. Only the creator may. ENOENT if there is no such file. */
int petamem_grant(int space, const char* executable);

/* The calling thread's space. */
int petamem_get_id(void);
/* EINVAL if the thread is not in `from`. EPERM in a container.
 *
 * A switch publishes the thread's writes, as an inner unlock does. A lock belongs to the space that it lies
 * in, so switch back to unlock it. If nvabort() unmakes the thread's space, the thread is left in none.
 *
 * With private pages the first write to each page after a switch faults, and with shared pages the first to
 * each 256 KiB. Reading takes one for each 256 KiB until half of a stored space has been loaded. A thread
 * keeps the page tables of up to 256 spaces and pools, within 6 TiB of addresses. It faults the others in
 * again, and also any space in which it lacks a privilege. */
int petamem_switch_ams(int from, int to);

/* Returns `size` zeroed bytes of that space, aligned to 16, which the caller need not be in. If the space has
 * that name with that size, returns the existing object; with another size, NULL and EEXIST. `name` may be
 * NULL. */
void* petamem_malloc(const char* name, int space, size_t size);
/* Frees an object of the calling thread's space, with its name. Either argument may be NULL for a named
 * object. ENOENT if there is no such name. EINVAL if `object` is not a live block, or not the name's. */
int petamem_free(const char* name, void* object);

/* nvsync(), which also gives the free memory of the caller's space back to the system and the disk. */
int petamem_persist(void);
/* nvcrashed(). */
bool petamem_crashed(void);
/* Returns how many spaces this program may enter, and sets *ids, unless that is NULL, to their ids in
 * order, in a block to free(). Moves the calling thread into the space where the main thread last was. */
int petamem_recover(int** ids);
/* Sets *object to the named object. ENOENT if there is none; EINVAL if it has fewer than `size` bytes. */
int petamem_recover_var(const char* name, int space, size_t size, void** object);

/* A container is a view of smv_lib.h whose threads stay in the space where it was created. Containers and
 * their privileges last for one run. All of the space outside its domains is open to them. */
int container_create(void);
int container_kill(int container);
/* smvthread_create(), in the container's space. Returns the container's id. */
int PMthread_create(int container, pthread_t* thread, void* (*fn)(void*), void* arg);

/* A domain is a persistent domain of smv_lib.h that lies in the calling thread's space. Its id lasts for one
 * run: a later one gets it from memdom_query_id() of one of its objects. EDEADLK inside a region. */
int domain_create(void);
/* Joins the container to the domain, with exactly these MEMDOM_ privileges. EXDEV if they are in different
 * spaces. */
int domain_privs_mod(int domain, int container, int privs);
/* The caller must be in the domain's space, whose names these use; the first two fail with EXDEV otherwise.
 * The last two need MEMDOM_ALLOCATE, and only they allocate and free a domain's named objects. */
int domain_kill(int domain);
void* domain_malloc(const char* name, int domain, size_t size);
int domain_free(const char* name, void* object);

#ifdef __cplusplus
}
#endif

#endif
