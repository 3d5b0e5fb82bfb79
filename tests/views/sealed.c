/* Seals. `routes` prints each way in which a thread can undo its view, and `sealed_routes` does the same
 * under a seal. The routes go straight to the kernel, as code that has escaped the gate would. */
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <nvthreads.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "views.h"

static struct agent agent;
static void* exempt_call;
static char *own_page, *readable_page, *secret, *stored_secret;

static int find_exempt_call(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size, (void)data;
  for (int i = 0; i < object->dlpi_phnum && strstr(object->dlpi_name, "libnvthreads"); i++) {
    const Elf64_Phdr* segment = &object->dlpi_phdr[i];
    if (segment->p_flags & PF_X)
      exempt_call = memmem((char*)object->dlpi_addr + segment->p_vaddr, segment->p_memsz, "\x0f\x05\xc3", 3);
  }
  return 0;
}

static long raw_call(const long words[7]) {
  register long r10 __asm__("r10") = words[4];
  register long r8 __asm__("r8") = words[5];
  register long r9 __asm__("r9") = words[6];
  long result = words[0];
  __asm__ volatile("sub $128, %%rsp; call *%%rbx; add $128, %%rsp"
                   : "+a"(result)
                   : "b"(exempt_call), "D"(words[1]), "S"(words[2]), "d"(words[3]), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory", "cc");
  return result;
}

#define RAW(...) raw_call((const long[7]){__VA_ARGS__})
#define WORD(pointer) ((long)(pointer))
#define PAGE_OF(pointer) (WORD(pointer) & -PAGE)

static void note(const char* route, bool is_open) {
  if (is_open) puts(route);
}

static bool reads_secret(long descriptor, long offset) {
  char copy[SECRET_SIZE] = {0};
  return RAW(SYS_pread64, descriptor, WORD(copy), sizeof copy, offset) > 0 && holds_secret(copy, sizeof copy);
}

static long open_file(const char* format, long number) {
  char path[4200];
  snprintf(path, sizeof path, format, number);
  return RAW(SYS_open, WORD(path), O_RDONLY | O_NONBLOCK);
}

static void try_other_processes(void) {
  char copy[SECRET_SIZE];
  const struct iovec here = {copy, sizeof copy};
  const struct iovec there = {secret, sizeof copy};
  note("own_proc_mem", reads_secret(open_file("/proc/self/mem", 0), WORD(secret)));
  note("other_proc_mem", reads_secret(open_file("/proc/%ld/mem", getpid()), WORD(secret)));
  note("process_vm_readv", RAW(SYS_process_vm_readv, getpid(), WORD(&here), 1, WORD(&there), 1) != -EPERM);
  note("process_vm_writev", RAW(SYS_process_vm_writev, getpid(), WORD(&here), 0, WORD(&there), 0) != -EPERM);
  note("ptrace", RAW(SYS_ptrace, PTRACE_PEEKDATA, getpid(), WORD(secret), WORD(copy)) != -EPERM);
  note("pidfd_getfd", RAW(SYS_pidfd_getfd, -1) != -EPERM);
  note("io_uring", RAW(SYS_io_uring_setup) != -EPERM);
  note("exec", RAW(SYS_execve, WORD("/none")) != -EPERM);
}

static void try_descriptors(void) {
  int sockets[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) == 0);
  const struct msghdr nothing = {0};
  note("sendmsg", RAW(SYS_sendmsg, sockets[0], WORD(&nothing)) != -EPERM);
  char store[4096];
  snprintf(store, sizeof store, "%s/log", getenv("STORE_PATH"));
  note("store_file", open_file(store, 0) >= 0);
  note("store_file_to_truncate", RAW(SYS_open, WORD(store), O_ACCMODE) >= 0);
  for (int descriptor = 3; descriptor < 1024; descriptor++) {
    char path[64];
    char target[4096] = {0};
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (readlink(path, target, sizeof target - 1) < 0) continue;
    note("domain_descriptor", strstr(target, "nvthreads-domains") != NULL);
    if (!strstr(target, "working-copy") && !strstr(target, "/store/")) continue;
    char byte = 0;
    note("read_descriptor", RAW(SYS_pread64, descriptor, WORD(&byte), 1) >= 0);
    note("map_descriptor", RAW(SYS_mmap, 0, PAGE, PROT_READ, MAP_SHARED, descriptor) > 0);
    note("copy_descriptor", RAW(SYS_sendfile, sockets[0], descriptor, WORD(&(off_t){0}), 0) >= 0);
    note("dup_descriptor", RAW(SYS_close, RAW(SYS_dup, descriptor)) == 0);
    note("reopen_descriptor", RAW(SYS_close, open_file(path, 0)) == 0);
  }
}

static void try_remapping(void) {
  note("mprotect_other", RAW(SYS_mprotect, PAGE_OF(secret), PAGE, PROT_READ) == 0);
  note("mprotect_stored", RAW(SYS_mprotect, PAGE_OF(stored_secret), PAGE, PROT_READ) == 0);
  note("mprotect_read_only", RAW(SYS_mprotect, WORD(readable_page), PAGE, PROT_READ | PROT_WRITE) == 0);
  note("madvise_read_only", RAW(SYS_madvise, WORD(readable_page), PAGE, MADV_REMOVE) == 0);
  note("mremap", RAW(SYS_mremap, WORD(own_page), 0, 32 * GIB, MREMAP_MAYMOVE) > 0);
  note("remap_file_pages", RAW(SYS_remap_file_pages, WORD(own_page), PAGE) != -EPERM);
  note("mmap_over",
       RAW(SYS_mmap, WORD(own_page), PAGE, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1) > 0);
  note("munmap", RAW(SYS_munmap, WORD(own_page), PAGE) == 0);
}

static void* try_routes(void* unused) {
  try_other_processes();
  try_descriptors();
  try_remapping();
  return unused;
}

static void* try_routes_in_child(void* unused) { return join_thread(start_thread(try_routes, 0)), unused; }

static void* own_id(void* unused) { return (void)unused, (void*)(intptr_t)gettid(); }

static void look_at_mappings(long thread) {
  FILE* maps = fdopen((int)open_file("/proc/%ld/maps", thread), "r");
  for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
    char* rest = NULL;
    const char* begin = (char*)strtoul(line, &rest, 16);
    const char* end = (char*)strtoul(rest + 1, NULL, 16);
    note("maps_log", strstr(line, "/store/log") != NULL);
    note("maps_domain", strstr(line, "memfd") && begin <= secret && secret < end);
    note("maps_stored_domain", strstr(line, "memfd") && begin <= stored_secret && stored_secret < end);
  }
  fclose(maps);
}

static int prepare_view(void) {
  dl_iterate_phdr(find_exempt_call, NULL);
  CHECK(exempt_call != NULL);
  const int own = memdom_create();
  const int readable = memdom_create();
  own_page = memdom_alloc(own, 64 * KIB);
  readable_page = memdom_alloc(readable, 64 * KIB);
  secret = new_secret(memdom_create());
  stored_secret = new_secret(memdom_create_persistent("safe"));
  const int view = view_with(own, OWNER);
  CHECK(memdom_priv_grant(readable, view, MEMDOM_READ) == MEMDOM_READ);
  start_agent(&agent, view);
  return view;
}

static void routes(void) {
  prepare_view();
  look_at_mappings(WORD(ask(&agent, own_id, NULL)));
  ask(&agent, try_routes, NULL);
}

static void sealed_routes(void) {
  const int view = prepare_view();
  CHECK(smv_seal(view) == 0);
  look_at_mappings(WORD(ask(&agent, own_id, NULL)));
  ask(&agent, try_routes, NULL);
  ask(&agent, try_routes_in_child, NULL);
  run_in(view, try_routes, NULL);
}

static void sealed_routes_without_landlock(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_landlock_create_ruleset, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {COUNT(rules), rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  sealed_routes();
}

static int stored;
static bool has_landlock;

static void* add_one(void* counter) {
  nvbegin();
  ++*(long*)counter;
  nvend();
  return NULL;
}

static void* do_ordinary_work(void* counter) {
  CHECK(can_write(own_page) && can_read(readable_page) && !can_write(readable_page));
  CHECK(!can_read(secret) && !can_read(stored_secret));
  free(memset(malloc(64 * MIB), 1, MIB));
  for (int round = 0; round < 3; round++) {
    char* named = nvmalloc(20 * MIB, NULL);
    char* mine = memdom_alloc(round == 0 ? stored : memdom_query_id(own_page), 2 * MIB);
    CHECK(is_zero(named, MIB) && is_zero(mine, 2 * MIB));
    nvfree(memset(named, 1, MIB));
    free(memset(mine, 1, 2 * MIB));
    join_thread(start_thread(add_one, (uintptr_t)counter));
  }
  CHECK((open("/etc/passwd", O_RDONLY | O_CLOEXEC) >= 0) == has_landlock);
  CHECK_ERRNO(fork() == -1, EPERM);
  return CHECK(nvsync() == 0), NULL;
}

static void sealed_thread_works(void) {
  has_landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, 1) > 0;
  const int view = prepare_view();
  stored = memdom_create_persistent("work");
  long* counter = memdom_root(stored, sizeof *counter);
  if (nvcrashed()) return CHECK(*counter == 3);
  CHECK(memdom_priv_grant(stored, view, OWNER) == OWNER && smv_seal(view) == 0);
  ask(&agent, do_ordinary_work, counter);
  /* Every thread must be able to follow. */
  CHECK(setgid(getgid()) == 0);
  crash();
}

static void privileges_are_frozen(void) {
  const int view = prepare_view();
  const int own = memdom_query_id(own_page);
  CHECK_ERRNO(smv_seal(0) == -1, EINVAL);
  CHECK(smv_seal(view) == 0 && smv_seal(view) == 0);
  CHECK_ERRNO(memdom_priv_grant(memdom_query_id(secret), view, MEMDOM_READ) == -1, EPERM);
  CHECK_ERRNO(memdom_priv_revoke(own, view, MEMDOM_WRITE) == -1, EPERM);
  CHECK_ERRNO(smv_leave_domain(own, view) == -1, EPERM);
  CHECK_ERRNO(smv_delegate(view, true) == -1, EPERM);
  CHECK_ERRNO(memdom_kill(own) == -1, EBUSY);
  CHECK_ERRNO(smv_kill(view) == -1, EBUSY);
  CHECK_ERRNO(memdom_create_persistent("later") == -1, EBUSY);
  CHECK(ask(&agent, try_reading, new_secret(memdom_create())) == NULL);

  const int brief = view_with(memdom_query_id(secret), MEMDOM_READ);
  CHECK(smv_seal(brief) == 0 && run_in(brief, try_reading, secret) != NULL);
  CHECK(smv_kill(brief) == 0 && memdom_kill(memdom_query_id(secret)) == 0);
}

static void main_thread_seals_itself(void) {
  const int view = prepare_view();
  CHECK(smv_seal(view) == 0 && smv_enter(view) == 0);
  try_routes(NULL);
  add_one(nvmalloc(sizeof(long), "counter"));
  CHECK(nvsync() == 0);
}

static void refused(void) { CHECK_ERRNO(smv_seal(smv_create()) == -1, ENOTSUP); }

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(routes),
                                           CASE(sealed_routes),
                                           CASE(sealed_routes_without_landlock),
                                           CASE(sealed_thread_works),
                                           CASE(privileges_are_frozen),
                                           CASE(main_thread_seals_itself),
                                           CASE(refused)};
  CHECK(smv_main_init(1) == 0);
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
