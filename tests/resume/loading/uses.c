// Uses memory that a resume has yet to load, in the way that the argument names. It is run with --load
// demand.
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "areas.h"

// These are used across the resume, and the last is never touched.
enum { kWaitedOn = kAreas - 4, kReadInto, kStack, kUntouched };
enum { kBreakSize = 8 << 20 };

static int ends[2];
static atomic_int waiter_id, reader_id, stack_id, woken;
static pthread_t sleepers[3];
static char* heap;
static sigjmp_buf recovery;

static void* wait_on_area(void* unused) {
  waiter_id = gettid();
  int* word = (int*)area(kWaitedOn);
  const int value = *word;
  while (!woken) CHECK(syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL) == 0 || errno == EAGAIN);
  return unused;
}

static void* read_into_area(void* unused) {
  reader_id = gettid();
  CHECK_EQ(read(ends[0], area(kReadInto), 8), 8);
  return unused;
}

static void* spin_on_own_stack(void* unused) {
  stack_id = gettid();
  while (!woken) usleep(1000);
  return unused;
}

static pthread_t start_on(char* stack, size_t size, ThreadBody* body, void* argument) {
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK_OK(pthread_attr_init(&attributes) | pthread_attr_setstack(&attributes, stack, size));
  CHECK_OK(pthread_create(&thread, &attributes, body, argument));
  return thread;
}

static void start_sleepers(void) {
  CHECK_OK(pipe(ends));
  sleepers[0] = start_thread(wait_on_area, NULL);
  sleepers[1] = start_thread(read_into_area, NULL);
  sleepers[2] = start_on(area(kStack), 1 << 20, spin_on_own_stack, NULL);
  await_sleep(&waiter_id);
  await_sleep(&reader_id);
  await_sleep(&stack_id);
}

static void wake_sleepers(void) {
  write_text(ends[1], "12345678");
  woken = 1;
  ++*(atomic_int*)area(kWaitedOn);
  CHECK(syscall(SYS_futex, area(kWaitedOn), FUTEX_WAKE_PRIVATE, 1) >= 0);
  for (int i = 0; i < 3; i++) join_thread(sleepers[i]);
  CHECK_OK(memcmp(area(kReadInto), "12345678", 8));
  expect_data(area(kReadInto) + 8, kAreaSize - 8);
}

static void load_and_store(void) {
  expect_data(missing_area(), kAreaSize);
  char* written = missing_area();
  *(volatile long*)written = 7;
  expect_data(written + 8, kAreaSize - 8);
}

// Through a site that has been patched, too.
static void pass_buffers(void) {
  static char copy[kPage];
  int pair[2];
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
  for (int i = 0; i < kHotCalls; i++) CHECK(write(pair[0], copy, 8) == 8 && read(pair[1], copy, 8) == 8);
  char* from = missing_area();
  char* to = missing_area();
  CHECK(write(pair[0], from, kPage) == kPage && read(pair[1], to, kPage) == kPage);
  expect_copy(to, from, kPage);
  expect_data(to + kPage, kPage);

  // Only its end lies in the area.
  from = missing_area() - 3L * kPage;
  CHECK_EQ(send(pair[0], from, 4L * kPage, 0), 4 * kPage);
  for (int i = 0; i < 4; i++) CHECK_EQ(read(pair[1], copy, kPage), kPage);
  expect_copy(copy, from + 3L * kPage, kPage);

  struct iovec parts[] = {{missing_area(), kPage}, {missing_area(), kPage}};
  struct msghdr message = {.msg_iov = &parts[1], .msg_iovlen = 1};
  CHECK(writev(pair[0], parts, 1) == kPage && recvmsg(pair[1], &message, 0) == kPage);
  expect_copy(parts[1].iov_base, parts[0].iov_base, kPage);

  CHECK_FAILS(nanosleep((struct timespec*)missing_area(), NULL), EINVAL);
  CHECK_OK(fstat(pair[0], (struct stat*)missing_area()) | close(pair[0]) | close(pair[1]));
  CHECK_FAILS(syscall(SYS_futex, missing_area(), FUTEX_WAIT_PRIVATE, 1, NULL), EAGAIN);
}

static void transfer_directly(void) {
  int file = open("direct", O_RDWR | O_CREAT | O_DIRECT, 0600);
  if (file < 0) file = open("direct", O_RDWR | O_CREAT, 0600);
  char* from = missing_area();
  char* to = missing_area();
  CHECK(pwrite(file, from, kPage, 0) == kPage && pread(file, to, kPage, 0) == kPage && close(file) == 0);
  expect_copy(to, from, kPage);
  expect_data(to + kPage, kPage);
}

static void recover(int signal) { siglongjmp(recovery, signal); }

static void take_signals(void) {
  const stack_t stack = {missing_area(), 0, kAreaSize};
  const struct sigaction action = {.sa_handler = recover, .sa_flags = SA_ONSTACK};
  CHECK_OK(sigaltstack(&stack, NULL) | sigaction(SIGUSR1, &action, NULL) | sigaction(SIGSEGV, &action, NULL));
  if (sigsetjmp(recovery, 1) == 0) CHECK_NEVER_RETURNS(raise(SIGUSR1));
  expect_data(stack.ss_sp, kPage);

  // The handler sees the program's own faults, and no others.
  CHECK_OK(sigsetjmp(recovery, 1));
  expect_data(missing_area(), kPage);
  char* volatile guarded = missing_area();
  CHECK_OK(mprotect(guarded, kPage, PROT_READ));
  expect_data(guarded, kAreaSize);
  if (sigsetjmp(recovery, 1) == 0) CHECK_NEVER_RETURNS(*(volatile char*)guarded = 1);
  CHECK(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
}

static void* check_area(void* memory) {
  expect_data(memory, kPage);
  return NULL;
}

static void do_nothing(void) {}

static void run_elsewhere(void) {
  run_in_thread(check_area, missing_area());
  char* stack = missing_area();
  join_thread(start_on(stack, 1 << 20, check_area, stack));

  static ucontext_t own, other;
  CHECK_OK(getcontext(&other));
  other.uc_stack = (stack_t){missing_area(), 0, kAreaSize};
  other.uc_link = &own;
  makecontext(&other, do_nothing, 0);
  CHECK_OK(swapcontext(&own, &other));
}

// Each range begins in the gap below, so that no argument points at the area.
static void change_mappings(void) {
  enum { kGap = 2 * kPage, kSize = kGap + kPage };
  char* changed[6];
  for (int i = 0; i < 6; i++) changed[i] = missing_area() - kGap;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
  CHECK_OK(munmap(changed[0], kSize));
  CHECK(mmap(changed[0], kSize, PROT_READ, flags, -1, 0) == changed[0]);
  CHECK(mmap(changed[1], kSize, PROT_READ, flags, -1, 0) == changed[1]);
  CHECK_OK(madvise(changed[2], kSize, MADV_DONTNEED));
  char* moved = mremap(changed[3], kSize, kSize, MREMAP_MAYMOVE | MREMAP_FIXED, changed[4]);
  CHECK(moved == changed[4] && mlock(changed[5], kSize) == 0);
  for (int i = 0; i < 6; i++) expect_data(changed[i] + kSize, kPage);
  for (int i = 0; i < 3; i++) CHECK_EQ(*(long*)(changed[i] + kGap), 0);
  expect_copy(moved + kGap, changed[3] + kGap, kPage);
  expect_data(changed[5] + kGap, kPage);
}

static void shrink_break(void) {
  const intptr_t size = (char*)sbrk(0) - heap;
  CHECK_EQ(size, kBreakSize);
  CHECK(sbrk(-size) == heap + size && sbrk(size) == heap);
  for (long i = kPage; i < size; i += kPage) CHECK_EQ(heap[i], 0);
}

static void use_parts(void) {
  shrink_break();
  wake_sleepers();
  load_and_store();
  pass_buffers();
  transfer_directly();
  take_signals();
  run_elsewhere();
  change_mappings();
  CHECK(!is_loaded(kUntouched));
}

static void expect_success(pid_t child) {
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void use_fork(void) {
  CHECK(!is_loaded(kUntouched));
  const pid_t child = fork();
  if (child == 0) {
    expect_data(area(kUntouched), kAreaSize);
    _exit(0);
  }
  expect_success(child);
}

static void use_vfork(void) {
  CHECK(!is_loaded(kUntouched));
  const pid_t child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  // NOLINTNEXTLINE(clang-analyzer-unix.Vfork)
  if (child == 0) _exit(access(area(kUntouched) + 2L * kPage, F_OK) == -1 && errno == ENOENT ? 0 : 1);
  expect_success(child);
}

// The script lies in the last area.
static char* command[] = {"sh", "-c", NULL, NULL};

static void use_spawn(void) {
  CHECK(!is_loaded(kUntouched));
  pid_t child = 0;
  CHECK_OK(posix_spawn(&child, "/bin/sh", NULL, NULL, command, environ));
  expect_success(child);
}

static void use_exec(void) {
  CHECK(!is_loaded(kUntouched));
  CHECK_NEVER_RETURNS(execv("/bin/sh", command));
}

static void use_mincore(void) {
  unsigned char resident[3] = {0};
  CHECK_OK(mincore(missing_area() - 2L * kPage, 3L * kPage, resident));
  CHECK_EQ(resident[2] & 1, 1);
}

static void use_mem(void) {
  static char copy[3 * kPage];
  const char* memory = missing_area();
  const int file = open("/proc/self/mem", O_RDWR);
  CHECK_EQ(pread(file, copy, sizeof copy, (off_t)memory - 2L * kPage), sizeof copy);
  expect_copy(copy + 2L * kPage, memory, kPage);

  // The descriptor outlasts the next resume.
  stop_and_resume();
  CHECK_EQ(pread(file, copy, sizeof copy, (off_t)area(1) - 2L * kPage), sizeof copy);
  expect_copy(copy + 2L * kPage, area(1), kPage);
}

static void* expect_one_mapping(void* unused) {
  FILE* maps = fopen("/proc/self/maps", "r");
  bool is_whole = false;
  for (char line[4200]; fgets(line, sizeof line, maps) != NULL;) {
    char* rest = NULL;
    const uintptr_t begin = strtoul(line, &rest, 16);
    const uintptr_t end = strtoul(rest + 1, &rest, 16);
    is_whole |= begin <= first_area && end > (uintptr_t)area(kUntouched) && strncmp(rest, " rw-", 4) == 0;
  }
  CHECK(is_whole);
  return unused;
}

static void use_maps(void) {
  load_and_store();
  CHECK(!is_loaded(kUntouched));
  run_in_thread(expect_one_mapping, NULL);
}

static void use_aio(void) {
  put_file("file", O_CREAT, "12345678");
  char* memory = missing_area();
  struct iocb request = {.aio_fildes = open("file", O_RDONLY), .aio_buf = (uintptr_t)memory, .aio_nbytes = 8};
  struct iocb* requests[] = {&request};
  struct io_event event;
  aio_context_t context = 0;
  CHECK_OK(syscall(SYS_io_setup, 1L, &context, 0L, 0L, 0L, 0L));
  CHECK_EQ(syscall(SYS_io_submit, context, 1L, requests, 0L, 0L, 0L), 1);
  CHECK(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL) == 1 && event.res == 8);
  expect_data(memory + 8, kPage);
}

// The parts are made whole again long before the program could miss the mappings that they take.
static void use_many_mappings(void) {
  enum { kMappings = 66000 };
  char* memory = mmap(NULL, (long)kMappings * kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (long page = 0; page < kMappings && !is_loaded(kUntouched);) {
    for (const long end = page + 2000; page < end; page += 2)
      CHECK_OK(mprotect(memory + page * kPage, kPage, PROT_NONE));
  }
  CHECK(is_loaded(kUntouched));
}

static void use_stop(void) {
  *(long*)missing_area() = 7;
  CHECK(!is_loaded(kUntouched));
  stop_and_resume();
  CHECK(!is_loaded(kUntouched) && *(long*)area(0) == 7);
  for (int index = 1; index < kAreas; index++) expect_data(area(index), kAreaSize);
}

static void use_kill(void) {
  long* memory = (long*)missing_area();
  expect_data((char*)memory, kAreaSize);
  *memory = 7;
  write_text(STDOUT_FILENO, "once\n");
  CHECK(!is_loaded(kUntouched));
  die_once();
  for (int index = 1; index < kAreas; index++) expect_data(area(index), kAreaSize);
}

static void use_exit(void) { CHECK(!is_loaded(kUntouched)); }

static void use_last_area(void) {
  write_text(STDERR_FILENO, "running\n");
  const long word = *(volatile long*)area(kUntouched);
  write_text(STDERR_FILENO, "used\n");
  CHECK_EQ(word, word_for(area(kUntouched)));
}

static void use_nothing(void) {
  write_text(STDERR_FILENO, "running\n");
  sleep_forever(NULL);
}

static const struct {
  const char* name;
  void (*use)(void);
} kUses[] = {{"parts", use_parts},    {"fork", use_fork},
             {"vfork", use_vfork},    {"spawn", use_spawn},
             {"exec", use_exec},      {"mincore", use_mincore},
             {"mem", use_mem},        {"maps", use_maps},
             {"aio", use_aio},        {"many_mappings", use_many_mappings},
             {"stop", use_stop},      {"kill", use_kill},
             {"exit", use_exit},      {"last_area", use_last_area},
             {"nothing", use_nothing}};

int main(int count, char** arguments) {
  CHECK_EQ(count, 2);
  size_t chosen = 0;
  while (strcmp(kUses[chosen].name, arguments[1]) != 0) CHECK(++chosen < sizeof kUses / sizeof *kUses);
  make_areas();
  command[2] = memcpy(area(kUntouched) + kAreaSize, ": >ran", sizeof ": >ran");
  if (kUses[chosen].use == use_parts) {
    start_sleepers();
    heap = sbrk(kBreakSize);
    memset(heap, 1, kBreakSize);
  }
  stop_and_resume();
  kUses[chosen].use();
}
