/* NVthreads: memory that survives a crash, for programs written with pthreads.
 *
 * What is promised
 *   - After a crash of the program or the machine, persistent memory is as if every thread had stopped at a
 *     point where it held no lock, and none had seen the persistent writes of a region that was lost.
 *   - Whatever a thread wrote or saw before its nvsync() returned 0 survives a power failure.
 *   - A program that exits with 0 has kept every region that it finished. If it could not, it says so and its
 *     status is 1. An exit inside a region loses that region whole, as a crash would.
 *   - Atomics, futexes and lock-free structures work in persistent memory, unless you ask for private pages.
 *   - Objects come back at the same address, so plain pointers between them survive.
 *
 * What is not
 *   - Pointers from persistent memory to anything else (globals, stacks, code, virtual tables, volatile
 *     malloc blocks) dangle in the next run.
 *   - A thread may see an open region's writes by a plain load, and its own region is then not lost with that
 *     one. Locks, system calls and read-modify-writes of a persistent word do tie the two together.
 *   - A lock, semaphore or once that lies in persistent memory comes back as it was initialised.
 *   - A forked child has a copy, and takes the store over if its parent exits without changing it, as in
 *     daemon(). Until then nvsync fails with EPERM. Once that is ruled out, so do allocating and naming.
 *   - None of these functions may be called from a signal handler.
 *
 * A region runs from the lock that a thread takes while it holds none, to the unlock that leaves it holding
 * none. Writes outside any region commit by the thread's next release: an unlock, wait, post, barrier,
 * create, exit, nvsync(), or a system call that can wake another thread, such as write(). Until the program
 * starts a thread, they commit together. After that, any thread's commit takes along those made so far.
 *
 * With ordinary threads (NVTHREADS_THREADS=ordinary, or under a sanitizer or valgrind), only nvsync(), exit
 * and exec commit. Each reads all of persistent memory, at an instant when no thread is in a region. If none
 * comes within four seconds and anything has changed, nvsync() and exec fail with EBUSY, and an exit loses
 * all since the last commit, with status 1. So does an exit inside a region. The whole store is loaded and
 * verified as it opens. Of forked children, only that of daemon() takes it over.
 *
 * The first call that needs the store opens it. If it cannot, the program ends with a message and status 1.
 *
 * docs/programming.md explains the model, and has the limits.
 */
#ifndef NVTHREADS_H
#define NVTHREADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The longest name, in bytes, without its terminator. Names that begin "nvthreads:" are the library's. */
#define NVTHREADS_NAME_MAX 4095

/* Define this, with a string constant, to give the program its own defaults, as in "store=data
 * sync=unlock". The environment overrides them. Define it in the program or a library that it is linked with,
 * in a file that includes this header, which keeps it visible under -fvisibility=hidden, LTO and
 * --gc-sections. */
extern __attribute__((visibility("default"))) const char* nvthreads_options;

/* Opens the store in the directory `store`, or the one that the settings name if that is NULL. Returns 0, or
 * -1 with errno: EBUSY (in use), EACCES or EROFS (unwritable), ENOTDIR or EINVAL (not a store), ENOTSUP (a
 * newer format), EIO (damaged), ENOSPC, EADDRINUSE (its addresses are taken), EALREADY (another store is
 * open). It prints nothing; see nverror(). */
int nvopen(const char* store);

/* One line on why the last nvopen() or nvsnapshot() failed, with the path and the cause. */
const char* nverror(void);

/* Returns `size` zeroed bytes of persistent memory, aligned to 16. If `name` exists with that size, returns
 * the existing object; with another size, NULL and EEXIST. `name` may be NULL. Other errors: ENOMEM,
 * ENAMETOOLONG, and EINVAL for an empty name. The allocation is part of the caller's region. */
void* nvmalloc(size_t size, const char* name);

/* Resizes an object, which may move and keeps its name. New bytes are zero. On failure it returns NULL and
 * leaves the object alone. nvrealloc(NULL, n) is nvmalloc(n, NULL). */
void* nvrealloc(void* object, size_t size);

/* Frees an object and its name, as part of the caller's region. nvfree(NULL) does nothing. */
void nvfree(void* object);

/* Returns the object of that name, at the same address in every run, or NULL and ENOENT. */
void* nvlookup(const char* name);

/* nvlookup(), and a copy of the first `size` bytes into `dest` unless that is NULL. If the object has fewer
 * bytes than that, copies nothing and returns NULL and EINVAL. */
void* nvrecover(void* dest, size_t size, const char* name);

/* A name has a layout version, which the functions above take to be 0. Raise it when the object's type
 * changes. Asking for a name with another version than it has gives NULL and EPROTO. */
void* nvmalloc_versioned(size_t size, const char* name, unsigned version);
void* nvlookup_versioned(const char* name, unsigned version);

struct nvobject {
  void* address;
  size_t size;
  unsigned version;
  char name[NVTHREADS_NAME_MAX + 1];
};

/* Describes the object of that name, whatever its version. Returns 0, or -1 and ENOENT. */
int nvdescribe(const char* name, struct nvobject* object);

/* Describes each named object in turn, in no particular order. Start with *cursor = 0. Returns 1, or 0 at the
 * end. An object that is there throughout is listed once, even if it is renamed. */
int nvlist(size_t* cursor, struct nvobject* object);

/* Names an object of `size` bytes that has no name, so that others find it only once it is ready. Returns 0,
 * or -1 with EEXIST if the name is taken, or EINVAL. */
int nvname(void* object, size_t size, const char* name, unsigned version);

/* Renames an object, which keeps its address and version. Like rename(2), it replaces an object called `to`,
 * which it frees; neither a crash nor another thread finds that name missing. Returns 0, or -1 and ENOENT. */
int nvrename(const char* from, const char* to);

/* Whether the last run on this store ended without a clean exit, or lost work as it exited. */
bool nvcrashed(void);

/* Whether this run is a reader, as with NVTHREADS_READ_ONLY=1 or NVTHREADS_SNAPSHOT=NAME. It sees one state
 * of the store, which holds whole regions only, beside the writer or without one. It may use the locks that
 * lie there, which are its own and start unlocked. nvmalloc() returns an object that exists.
 *
 * Each change is refused with a message: a store raises SIGSEGV, a system call fails with EFAULT, allocating
 * and naming fail with EROFS, and nvfree() ends the program with status 1. */
bool nvreadonly(void);

/* Moves a reader to the newest state, at a cost that follows what has changed. Objects keep their addresses,
 * but the writer may have freed them, so follow pointers anew. The state moves only while no thread is in a
 * region. It may be newer than the writer's last sync, unless the reader then calls nvsync().
 *
 * Returns 1, or 0 if the state is the same, as always in a snapshot and in the writer. Otherwise -1 and
 * errno, and the state stays: EDEADLK inside a region; EBUSY if another thread's region has outlasted
 * NVTHREADS_WAIT; EPERM in a forked child, which has a fixed copy; or what nvopen() could give, with a
 * message. */
int nvrefresh(void);

/* Returns 0 once all that this thread wrote or saw is durable. Otherwise -1 and errno: EDEADLK inside a
 * region; EBUSY if, after a second, it still depends on an open one; EIO or ENOSPC, from then on.
 *
 * Under NVTHREADS_RESUME it commits the whole program at this point, even inside a lock, and a run that is
 * resumed from there returns 0 too. The errors are then EBUSY if a child process or the like has held the
 * commit back for a second, EIO if commits have stopped for good, and EPERM in a forked child. */
int nvsync(void);

/* nvsync(), and then `nvthreads snapshot`: durably names the store's state, which has whole regions only,
 * and all that this thread wrote or saw. Other threads go on meanwhile. Returns 0, or -1 with an errno of
 * nvsync(), or with EEXIST (the name is taken), EINVAL (a bad name; see docs/maintenance.md), ENOSPC, EROFS
 * (a reader), EPERM (a sealed thread) or ENOTSUP (no store). A refused snapshot harms nothing. */
int nvsnapshot(const char* name);

/* A region without a lock. These nest, with each other and with locks. */
void nvbegin(void);
void nvend(void);

/* Instead of nvend(): takes back what this thread has written to persistent memory, allocated, freed and
 * named since the matching nvbegin(). Volatile memory stays as it is.
 *
 * Call it while still holding the locks that guard those writes, and keep no pointer to what was allocated
 * meanwhile. If the writes cannot be taken back, the program ends with a message and status 1, as if it had
 * crashed, so the store never gets them.
 *
 * That is always so with shared pages or a persistent heap. Otherwise it is so once another thread may have
 * seen the writes through a lock or a call, or has used an atomic word that the region changed or that lies
 * among its bulk writes, or if both had the kernel write to one page at once. It is also so once the region
 * has logged 256 MiB more than twice the size of persistent memory, freed 4 GiB, allocated and freed
 * 4 million blocks, lost the right to write a persistent domain, or mapped, renamed or removed a managed
 * file. */
void nvabort(void);

/* Whether the calling thread is being unwound by a cancellation or by pthread_exit(). A scope guard that sees
 * this change calls nvabort(), as it would for an exception. */
bool nvunwinding(void);

/* memcpy() into persistent memory. It is never needed. With private pages it takes no fault and leaves no
 * page to compare, which makes small scattered writes many times faster. */
void nvwrite(void* dest, const void* source, size_t size);

/* Declares that a lock (a logger's, say) guards no persistent data, so that it makes no region, commit or
 * dependence. This lasts until the lock is destroyed or freed. */
void nvignore(const void* lock);

/* Times are in seconds, and good to about a tenth. */
struct nvstats {
  double lag;              /* How much of the latest work a power failure would lose; 0 if none. */
  double region_age;       /* Of the oldest open region. */
  const void* region_lock; /* The first lock that it holds, or NULL. */
  int region_thread;       /* Its gettid(), or 0 if no region is open. */
  int error;               /* 0, or why nothing more is committed: EIO or ENOSPC. */
  uint64_t log_bytes;      /* What recovery would have to read. */
  uint64_t free_bytes;     /* On the store's file system. */
  uint64_t reserved[10];
};

/* Any thread may call this, in a region or not. Returns 0, or -1 and ENOENT if no store is open. */
int nvstats(struct nvstats* stats);

#ifdef __cplusplus
}
#endif

#endif
