/* Memory views: each thread sees only the memory that its view allows.
 *
 * A domain is a set of pages with its own allocator. A view holds privileges on domains. A thread runs in one
 * view, and the threads that it starts inherit that. View 0, in which the main thread starts, may use every
 * domain.
 *
 * What is promised
 *   - A grant or revocation has reached every thread of the view when the call returns.
 *   - A denied access is reported on stderr, and then raises SIGSEGV in its thread. A system call on such
 *     memory fails with EFAULT.
 *   - A thread in another view than 0 runs on a stack that only its view and view 0 can reach.
 *   - A domain's memory is zeroed before another domain gets it.
 *   - A domain from memdom_create() reaches no store, core dump or forked child.
 *
 * What is not
 *   - Static data, thread-local variables, the main thread's stack, mappings, named memory and what the C
 *     library allocates for itself are open to every view. Code that an attacker controls can take over other
 *     threads through them. docs/views.md has the threat model.
 *   - x86 has no write-only pages, so MEMDOM_WRITE allows reading too. So does MEMDOM_EXECUTE on a CPU
 *     without protection keys.
 *   - A stack that the program supplies with pthread_attr_setstack() is not private.
 *   - None of these functions may be called from a signal handler.
 *
 * The C library's own threads run in view 0. So the aio functions check the caller's right to the buffer, and
 * SIGEV_THREAD and getaddrinfo_a() fail with EPERM in a view that the program made. mprotect() in a volatile
 * domain reaches every thread, and gives none more than its privileges. It fails with EACCES unless the
 * caller may write there, and while a sealed view has the domain. A forked child gets its thread's private
 * domain, and copies of domain 0 and of the persistent domains if that thread may read them. No domain is in
 * a core dump.
 *
 * Limits
 *   - There are 4,096 views, 4,096 volatile domains including private ones, and 256 persistent domains.
 *     Domain 0 has 1 TiB.
 *   - The live threads of one view can have 7 GiB of stacks, or 889 of 8 MiB. More give EAGAIN.
 *   - A private domain outlives its view until its last block is freed. When domains run out, new views get
 *     the unused parts of such domains, which serves about two million threads that leak.
 *   - Views need the 33 TiB of addresses from 0x80000000000, so ulimit -v and strict overcommit are refused.
 *
 * Programs for the original SMV library compile as they are, unless they use its internals, such as
 * memdom_mmap(), MAX_MEMDOM or kernel_comm.h.
 *
 * A call that fails returns -1 or NULL, with errno: EPERM if it is denied, EINVAL for an id that does not
 * exist, and ENOMEM if there is no room. Only a manager may create or kill views and domains, or change
 * privileges. That is the main thread, until it calls smv_enter(), and the threads of delegated views.
 */
#ifndef SMV_LIB_H
#define SMV_LIB_H

/* Programs that were written for the original SMV library rely on all of these. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#ifdef __cplusplus
extern "C" {
#endif

/* As in nvthreads.h. */
/* NOLINTNEXTLINE(readability-redundant-declaration): either header may come alone */
extern __attribute__((visibility("default"))) const char* nvthreads_options;

enum { MEMDOM_READ = 1, MEMDOM_WRITE = 2, MEMDOM_EXECUTE = 4, MEMDOM_ALLOCATE = 8 };

#define NEW_SMV (-1)

/* Call it first, in the main thread. Without it, allow_global is 1.
 *
 * With allow_global, every new view has all privileges on domain 0, and malloc returns memory that all views
 * share. Without, new views have none, and from now on malloc returns memory of domain 0 in view 0, and of
 * the view's private domain in any other. Earlier blocks stay open to every view. */
int smv_main_init(int allow_global);

/* Returns the id of a view that has no privileges, apart from those on domain 0. */
int smv_create(void);
/* Threads that still run in it keep only their private domain. EBUSY if it is sealed and has threads. */
int smv_kill(int smv);
/* 1 or 0. */
int smv_exists(int smv);
/* The calling thread's view. */
int smv_self(void);

/* A view must join a domain before it is given privileges on it. Leaving takes them all away. */
int smv_join_domain(int memdom, int smv);
int smv_leave_domain(int memdom, int smv);
/* 1 or 0. */
int smv_is_in_domain(int memdom, int smv);

/* pthread_create() in the view `smv`, or in a new one for NEW_SMV. Returns the view's id. Any thread may name
 * its own view. */
int smvthread_create(int smv, pthread_t* thread, void* (*fn)(void*), void* arg);

/* Makes the threads of the view managers, or no longer. A manager can give itself any privilege. */
int smv_delegate(int smv, bool allow);
/* Moves the calling thread from view 0 into another, for good. Its stack stays open to all views. */
int smv_enter(int smv);
/* Freezes the view's privileges, and has the kernel deny its threads, running and future, the ways of undoing
 * them. EINVAL for view 0, and for a delegated or automatic view. ENOTSUP without seccomp, or with a store
 * that has tracked or private pages, since each thread writes the log there.
 *
 * The threads unmap what they may not use, drop their capabilities, and get a seccomp filter that lets only
 * known calls through. Others fail with EPERM: changing the mappings of domains or persistent memory, using
 * the store's descriptors, fork, exec, ptrace, process_vm_readv, pidfd_getfd, io_uring, the aio functions,
 * and with a store open sendmsg, which could copy a descriptor. Landlock hides /proc and the store, and with
 * them any file that is created later in the store's parent directories or in /. Without Landlock, they can
 * open no file.
 *
 * What they free goes back to the system only when the domain is killed. From the first seal on, each group
 * commit reads all persistent memory in use while the threads wait. */
int smv_seal(int smv);

/* Returns the id of a domain of up to 7.8 GiB that only view 0 may use. */
int memdom_create(void);
/* The same for a domain of up to 1,008 MiB in the store, or the one that has this name already. Privileges
 * are not stored, so it is closed to all but view 0 from the moment that the store opens. EDEADLK inside a
 * region. EBUSY for a new one once a view is sealed.
 *
 * Except with shared pages, an allocation or a free depends on the region that did the last one in that
 * domain. A thread that may not write every such domain pays a system call for each commit, or two on DAX. */
int memdom_create_persistent(const char* name);
/* Frees all that it holds, in the store too. EBUSY while a sealed view depends on it. */
int memdom_kill(int memdom);

/* Domain 0, which always exists. */
int memdom_main_id(void);
/* The domain that holds the stacks of the calling thread's view. */
int memdom_private_id(void);
/* The domain that holds this address, or 0 if none does. */
int memdom_query_id(const void* data);

/* These three need MEMDOM_ALLOCATE. If the caller may also write, blocks are zeroed both when they are
 * allocated and when they are freed. free() and realloc() take such blocks too, and raise SIGSEGV without
 * that privilege. */
void* memdom_alloc(int memdom, unsigned long size);
void memdom_free(void* data);
/* The block from which a later run finds the rest. The first call allocates it. EEXIST for another size. */
void* memdom_root(int memdom, unsigned long size);

/* From now on, the calling thread's malloc and its kin allocate in this domain, or as usual for 0
 * or once the domain is killed. realloc() leaves a block in the domain that it is in. Needs MEMDOM_ALLOCATE
 * and MEMDOM_WRITE.
 *
 * It covers strdup(), strndup() and new, but not the C library's stream buffers, or the results of getline()
 * and asprintf(). So read a key with read(), and not through a FILE. */
int memdom_use(int memdom);

/* These add, remove and replace privileges, and return 0. EINVAL if the view has not joined the domain,
 * and for taking a privilege from view 0: use smv_enter() instead. */
int memdom_priv_add(int memdom, int smv, unsigned long privs);
int memdom_priv_del(int memdom, int smv, unsigned long privs);
int memdom_priv_mod(int memdom, int smv, unsigned long privs);
/* These return the privileges that the view then has. A grant joins the domain first. */
int memdom_priv_get(int memdom, int smv);
int memdom_priv_grant(int memdom, int smv, int privs);
int memdom_priv_revoke(int memdom, int smv, int privs);

#ifdef __cplusplus
}
#endif

/* Define this to start every thread of a source file in a view of its own. The attributes are ignored. */
#ifdef INTERCEPT_PTHREAD_CREATE
#define pthread_create(thread, attributes, fn, arg) (smvthread_create(NEW_SMV, thread, fn, arg) < 0 ? -1 : 0)
#endif

#endif
