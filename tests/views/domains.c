/* Volatile domains and threads in views: stacks, allocation, reuse, and where a domain must never go. */
#include <aio.h>
#include <grp.h>
#include <malloc.h>
#include <nvthreads.h>
#include <sys/mman.h>

#include "views.h"

static int domain;
static char* secret;

enum { CROWD = 1023 };
static struct {
  char* block;
  char* stack;
} crowd[CROWD];
static pthread_barrier_t all_there;

/* A fault for each pair would print a million reports. The kernel obeys the same page tables. */
static bool kernel_reads(const void* address) { return access(address, F_OK) == 0 || errno != EFAULT; }

static void* join_crowd(void* argument) {
  const size_t own = (uintptr_t)argument;
  char local[] = "on the stack";
  crowd[own].stack = local;
  pthread_barrier_wait(&all_there);
  for (size_t other = 0; other < CROWD; other++) {
    CHECK(kernel_reads(crowd[other].block) == (other == own));
    CHECK(kernel_reads(crowd[other].stack) == (other == own));
  }
  const size_t next = (own + 1) % CROWD;
  CHECK(can_write(crowd[own].block));
  CHECK(own % 32 != 0 || (!can_read(crowd[next].block) && !can_read(crowd[next].stack)));
  pthread_barrier_wait(&all_there);
  return NULL;
}

static void crowd_of_views(void) {
  static pthread_t threads[CROWD];
  CHECK(pthread_barrier_init(&all_there, NULL, CROWD) == 0);
  for (uintptr_t i = 0; i < CROWD; i++) {
    const int own = memdom_create();
    crowd[i].block = memdom_alloc(own, 16);
    threads[i] = start_in(view_with(own, OWNER), join_crowd, (void*)i);
  }
  for (size_t i = 0; i < CROWD; i++) join_thread(threads[i]);
}

static void* own_view(void* unused) { return (void)unused, (void*)(intptr_t)smv_self(); }

static void count_cleanup(void* count) { ++*(int*)count; }

static void* leave_early(void* count) {
  pthread_cleanup_push(count_cleanup, count);
  pthread_exit(count);
  pthread_cleanup_pop(0);
  return NULL;
}

static void overflow(void* depth) {
  volatile char frame[512] = {1};
  if ((uintptr_t)depth < GIB) overflow((char*)depth + frame[0]);
  frame[1] = 0;
}

static void* use_own_stack(void* unused) {
  int local = 0;
  CHECK(memdom_query_id(&local) == memdom_private_id() && memdom_private_id() > 0);
  pthread_attr_t attributes;
  char* stack = NULL;
  size_t size = 0;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
  CHECK(pthread_attr_getstack(&attributes, (void**)&stack, &size) == 0 &&
        (size_t)((char*)&local - stack) < size);
  CHECK(can_write(stack) && !can_write(stack - 1));

  /* A child has the view, and so may use its creator's stack. */
  void* result = NULL;
  CHECK(pthread_join(start_thread(own_view, 0), &result) == 0 && (intptr_t)result == smv_self());
  CHECK(pthread_join(start_thread(leave_early, (uintptr_t)&local), &result) == 0 && result == &local &&
        local == 1);

  /* Every other thread reads these requests. */
  const gid_t groups[] = {getgid()};
  CHECK(setuid(getuid()) == 0 && (setgroups(1, groups) == 0 || errno == EPERM));
  return unused;
}

static void* overflow_own_stack(void* unused) {
  static char alternate[64 << 10];
  const stack_t stack = {alternate, 0, sizeof alternate};
  const struct sigaction action = {.sa_handler = _exit, .sa_flags = SA_ONSTACK};
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGSEGV, &action, NULL) == 0);
  overflow(NULL);
  return unused;
}

static void private_stacks(void) {
  static struct agent bystander;
  start_agent(&bystander, smv_create());
  run_in(smv_create(), use_own_stack, NULL);
}

static void stack_overflow(void) { run_in(smv_create(), overflow_own_stack, NULL); }

/* Processes and ids are reused at once, and must bring nothing with them. */
static void successive_threads(void) {
  domain = memdom_create();
  secret = new_secret(domain);
  for (int round = 0; round < 40; round++) {
    const int view = view_with(domain, round % 2 ? MEMDOM_READ : 0);
    CHECK((run_in(view, try_reading, secret) != NULL) == round % 2);
    CHECK(smv_kill(view) == 0);
    join_thread(start_thread(try_writing, (uintptr_t)memdom_alloc(domain, 1)));
  }
}

static void killed_view_keeps_nothing(void) {
  static struct agent agent;
  domain = memdom_create();
  secret = new_secret(domain);
  const int view = view_with(domain, MEMDOM_READ);
  start_agent(&agent, view);
  CHECK(ask(&agent, try_reading, secret) != NULL && smv_kill(view) == 0 && !smv_exists(view));
  CHECK(view_with(domain, MEMDOM_READ) != view && ask(&agent, try_reading, secret) == NULL);
}

static void killed_domain_is_zeroed(void) {
  static struct agent agent;
  domain = memdom_create();
  secret = new_secret(domain);
  char* freed = new_secret(domain);
  memdom_free(freed);
  CHECK(is_zero(freed, SECRET_SIZE) && new_secret(domain) == freed && realloc(freed, MIB) != NULL);
  CHECK(!holds_secret(secret + SECRET_SIZE, PAGE));
  start_agent(&agent, view_with(domain, OWNER));
  CHECK(memdom_kill(domain) == 0 && ask(&agent, try_reading, secret) == NULL && !can_read(secret));
  CHECK(memdom_create() == domain && is_zero(secret, SECRET_SIZE) &&
        ask(&agent, try_reading, secret) == NULL);
}

static void malloc_goes_to_the_domain(void) {
  domain = memdom_create();
  char* before = malloc(10);
  CHECK(memdom_use(domain) == 0);
  void* aligned = NULL;
  CHECK(posix_memalign(&aligned, MIB, 10) == 0 && (uintptr_t)aligned % MIB == 0);
  void* blocks[] = {malloc(1),     calloc(3, MIB),    realloc(NULL, 70000),
                    strdup("key"), strndup("key", 2), aligned};
  FILE* file = fopen("/dev/null", "we");
  CHECK(memdom_use(0) == 0 && memdom_query_id(malloc(1)) == 0 && memdom_query_id(before) == 0);
  /* Any thread that exits flushes this. */
  CHECK(memdom_query_id(file) == 0);
  const int stranger = smv_create();
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECK(memdom_query_id(blocks[i]) == domain && run_in(stranger, try_reading, blocks[i]) == NULL);
    CHECK(memdom_query_id(blocks[i] = realloc(blocks[i], 4 * MIB)) == domain);
    free(blocks[i]);
  }
  memdom_free(before);
  CHECK(memdom_use(domain) == 0 && memdom_kill(domain) == 0 && memdom_create() == domain);
  CHECK(memdom_query_id(malloc(1)) == 0);
}

static void* churn(void* seed) {
  struct {
    char* at;
    size_t size;
  } blocks[200] = {{0}};
  CHECK(memdom_use((uintptr_t)seed % 2 ? domain : memdom_private_id()) == 0);
  for (uint64_t step = 0; step < 20000; step++) {
    const uint64_t random = scramble((uintptr_t)seed << 32 | step);
    const size_t slot = random % COUNT(blocks);
    const size_t size = 1 + (random >> 16) % (random >> 56 == 0 ? 300000 : random >> 59 == 0 ? 20000 : 300);
    CHECK(has_pattern(blocks[slot].at, blocks[slot].size, slot));
    if (random >> 8 & 1) {
      blocks[slot].at = realloc(blocks[slot].at, size);
      CHECK(has_pattern(blocks[slot].at, size < blocks[slot].size ? size : blocks[slot].size, slot));
    } else {
      free(blocks[slot].at);
      CHECK(is_zero(blocks[slot].at = calloc(1, size), size));
    }
    CHECK(malloc_usable_size(blocks[slot].at) >= size && (uintptr_t)blocks[slot].at % 16 == 0);
    fill_pattern(blocks[slot].at, blocks[slot].size = size, slot);
  }
  for (size_t slot = 0; slot < COUNT(blocks); slot++) free(blocks[slot].at);
  return NULL;
}

static void allocator_under_load(void) {
  domain = memdom_create();
  const int view = view_with(domain, OWNER);
  pthread_t threads[4];
  for (uintptr_t i = 0; i < COUNT(threads); i++) threads[i] = start_in(view, churn, (void*)i);
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  /* Freed space merges, so that it can hold larger blocks. */
  for (size_t size = GIB; size <= 7 * GIB; size += GIB) {
    void* block = memdom_alloc(domain, size);
    CHECK(block != NULL);
    memdom_free(block);
  }
}

static void double_free(void) {
  void* block = memdom_alloc(memdom_create(), 10);
  memdom_free(block);
  memdom_free(block);
}

static void* allocate_ten(void* unused) { return (void)unused, malloc(10); }

static void without_global_access(void) {
  static char global;
  char local = 0;
  char* earlier = malloc(1);
  const int view = (smv_main_init(0), smv_create());
  char* later = malloc(1);
  CHECK(!smv_is_in_domain(0, view) && run_in(view, try_reading, later) == NULL);
  CHECK(run_in(view, try_writing, &global) && run_in(view, try_writing, &local) &&
        run_in(view, try_writing, earlier));
  char* theirs = run_in(view, allocate_ten, NULL);
  CHECK(run_in(view, try_writing, theirs) != NULL && run_in(smv_create(), try_reading, theirs) == NULL);
  CHECK(memdom_priv_grant(0, view, MEMDOM_READ) > 0 && run_in(view, try_reading, later) != NULL);
  /* What a view leaves allocated outlives it. */
  CHECK(smv_kill(view) == 0 && *theirs == (char)0xc3);
  free(theirs);
}

static void with_global_access(void) {
  const int view = smv_create();
  CHECK(run_in(view, try_writing, memdom_alloc(memdom_main_id(), 1)) != NULL);
  CHECK(run_in(smv_create(), try_writing, run_in(view, allocate_ten, NULL)) != NULL);
}

static void* fork_and_look(void* unused) {
  char local[] = "kept";
  char* heap = strdup("kept");
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    CHECK(!can_read(secret) && !can_read(crowd[0].stack) && strcmp(local, heap) == 0);
    *heap = *local = 'x';
    /* The child has views of its own. */
    void* result = NULL;
    CHECK(pthread_join(start_thread(try_reading, (uintptr_t)heap), &result) == 0 && result == heap &&
          *heap == 'x');
    CHECK(!can_read(secret));
    free(secret);
    _exit(0);
  }
  expect_success_of(child);
  CHECK(has_pattern(secret, SECRET_SIZE, SECRET_SEED) && *heap == 'k' && *local == 'k');
  return unused;
}

static void* note_stack(void* unused) { return crowd[0].stack = __builtin_frame_address(0), unused; }

static void forked_child(void) {
  static struct agent agent;
  CHECK(smv_main_init(0) == 0);
  domain = memdom_create();
  secret = new_secret(domain);
  start_agent(&agent, smv_create());
  ask(&agent, note_stack, NULL);
  fork_and_look(NULL);
  run_in(view_with(domain, OWNER), fork_and_look, NULL);
}

static void view_works_again_after_a_fork(void) {
  const int view = smv_create();
  run_in(view, own_view, NULL);
  const pid_t child = fork();
  if (child == 0) _exit((intptr_t)run_in(view, own_view, NULL) != view);
  expect_success_of(child);
}

static int error_of_writing(void* buffer) {
  static struct aiocb request;
  request =
      (struct aiocb){.aio_fildes = memfd_create("sink", MFD_CLOEXEC), .aio_buf = buffer, .aio_nbytes = 1};
  if (aio_write(&request) != 0) return errno;
  CHECK(aio_suspend((const struct aiocb*[]){&request}, 1, NULL) == 0);
  return aio_error(&request);
}

static void* use_helper_threads(void* unused) {
  char local = 0;
  timer_t timer;
  CHECK(error_of_writing(&local) == 0 && error_of_writing(secret) == EFAULT);
  CHECK_ERRNO(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD}, &timer) == -1,
              EPERM);
  return unused;
}

static void helper_threads_lend_no_rights(void) {
  secret = new_secret(memdom_create());
  run_in(smv_create(), use_helper_threads, NULL);
  CHECK(error_of_writing(secret) == 0);
  run_in(smv_create(), use_helper_threads, NULL);
}

static void* sleep_for_ever(void* unused) {
  for (;;) pause();
  return unused;
}

static void* start_huge_threads(void* unused) {
  pthread_t thread;
  pthread_attr_t huge;
  CHECK(pthread_attr_init(&huge) == 0 && pthread_attr_setstacksize(&huge, 2 * GIB) == 0);
  int error = 0;
  for (int count = 0; error == 0; count++)
    CHECK((error = pthread_create(&thread, &huge, sleep_for_ever, NULL)) != 0 || count < 3);
  return CHECK(error == EAGAIN), unused;
}

static void too_many_stacks(void) { run_in(smv_create(), start_huge_threads, NULL); }

static void freed_memory_goes_back(void) {
  char* blocks[100];
  CHECK(smv_main_init(0) == 0);
  for (size_t i = 0; i < COUNT(blocks); i++) *(blocks[i] = malloc(4 * MIB)) = 1;
  for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
  size_t resident = 0;
  for (size_t i = 0; i < COUNT(blocks); i++) {
    unsigned char state = 0;
    CHECK(mincore(blocks[i], PAGE, &state) == 0);
    resident += state & 1;
  }
  CHECK(resident <= 8);
}

static bool is_left_out_of_cores(const void* address) {
  FILE* maps = fopen("/proc/self/smaps", "re");
  bool inside = false;
  for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
    char* rest = NULL;
    const uintptr_t begin = strtoul(line, &rest, 16);
    if (*rest == '-')
      inside = begin <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, NULL, 16);
    if (inside && strncmp(line, "VmFlags:", 8) == 0) return fclose(maps), strstr(line, " dd") != NULL;
  }
  return fclose(maps), false;
}

static void* check_core_flags(void* unused) {
  CHECK(is_left_out_of_cores(secret) && is_left_out_of_cores(&unused) == (smv_self() != 0));
  return unused;
}

/* The test searches the store. The marker shows that such a search can find something. */
static void kept_from_cores_and_stores(void) {
  domain = memdom_create();
  secret = new_secret(domain);
  strcpy(secret = memdom_alloc(domain, 32), "volatile-marker");
  strcpy(nvmalloc(32, "marker"), "persistent-marker");
  check_core_flags(NULL);
  run_in(view_with(domain, OWNER), check_core_flags, NULL);
  CHECK(nvsync() == 0);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(crowd_of_views),
                                           CASE(private_stacks),
                                           CASE(stack_overflow),
                                           CASE(successive_threads),
                                           CASE(killed_view_keeps_nothing),
                                           CASE(killed_domain_is_zeroed),
                                           CASE(malloc_goes_to_the_domain),
                                           CASE(allocator_under_load),
                                           CASE(double_free),
                                           CASE(without_global_access),
                                           CASE(with_global_access),
                                           CASE(forked_child),
                                           CASE(view_works_again_after_a_fork),
                                           CASE(helper_threads_lend_no_rights),
                                           CASE(too_many_stacks),
                                           CASE(freed_memory_goes_back),
                                           CASE(kept_from_cores_and_stores)};
  CHECK(smv_main_init(1) == 0);
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}
