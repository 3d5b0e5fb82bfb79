// What the kernel keeps for a mapping, a descriptor or the process comes back.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "../job.h"

enum { kPage = 4096, kSize = 4 * kPage, kSeals = F_SEAL_GROW | F_SEAL_FUTURE_WRITE };

static bool has_flag(const void* address, const char* flag) {
  FILE* maps = fopen("/proc/self/smaps", "r");
  bool is_inside = false, found = false;
  for (char line[1024]; fgets(line, sizeof line, maps) != NULL;) {
    char* rest = NULL;
    const unsigned long begin = strtoul(line, &rest, 16);
    if (*rest == '-')
      is_inside = begin <= (unsigned long)address && (unsigned long)address < strtoul(rest + 1, NULL, 16);
    found |= is_inside && strncmp(line, "VmFlags:", 8) == 0 && strstr(line, flag) != NULL;
  }
  CHECK_OK(fclose(maps));
  return found;
}

static char* map(int flags, int file) {
  char* memory = mmap(NULL, kSize, PROT_READ | PROT_WRITE, flags, file, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static int option_of(int socket, int level, int name) {
  int value = 0;
  CHECK_OK(getsockopt(socket, level, name, &value, &(socklen_t){sizeof value}));
  return value;
}

static void* read_first(void* memory) { return (void*)(long)*(char*)memory; }

static void expect_signal_from(const int ends[2]) {
  sigset_t wanted;
  CHECK_OK(sigemptyset(&wanted) | sigaddset(&wanted, SIGUSR1) | sigprocmask(SIG_BLOCK, &wanted, NULL));
  CHECK_EQ(fcntl(ends[0], F_GETOWN), getpid());
  write_text(ends[1], "x");
  CHECK_EQ(sigwaitinfo(&wanted, NULL), SIGUSR1);
}

static void expect_time_of_day(int timer) {
  char path[64], facts[512] = {0};
  CHECK(snprintf(path, sizeof path, "/proc/self/fdinfo/%d", timer) > 0);
  CHECK(read(open(path, O_RDONLY), facts, sizeof facts - 1) > 0 &&
        strstr(facts, "settime flags: 01") != NULL);
}

int main(void) {
  const int zero = open("/dev/zero", O_RDWR);
  char *zeros = map(MAP_SHARED, zero), *advised = map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
  char* locked = map(MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1);
  *zeros = 42;
  CHECK_OK(mlock(advised, kSize) | munlock(advised + kPage, kPage) | madvise(advised, kSize, MADV_DONTDUMP));
  CHECK_OK(madvise(advised, kPage, MADV_DODUMP) | madvise(advised, kSize, MADV_SEQUENTIAL));

  const int sealed = memfd_create("named", MFD_ALLOW_SEALING);
  CHECK_OK(ftruncate(sealed, kSize));
  char* writable = map(MAP_SHARED, sealed);
  CHECK_OK(fcntl(sealed, F_ADD_SEALS, kSeals) | flock(sealed, LOCK_EX));

  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK_OK(setsockopt(listener, IPPROTO_TCP, TCP_KEEPIDLE, &(int){77}, sizeof(int)));
  CHECK_OK(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){20000}, sizeof(int)));
  int ends[2];
  CHECK_OK(pipe(ends));
  CHECK_OK(fcntl(ends[0], F_SETOWN, getpid()) | fcntl(ends[0], F_SETSIG, SIGUSR1) |
           fcntl(ends[0], F_SETFL, O_ASYNC));
  const int alarm_clock = timerfd_create(CLOCK_REALTIME, 0);
  const struct itimerspec tomorrow = {{0, 0}, {time(NULL) + 86400, 0}};
  CHECK_OK(timerfd_settime(alarm_clock, TFD_TIMER_ABSTIME, &tomorrow, NULL));
  CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  stop_and_resume();
  locked = mremap(locked, kSize, 2UL * kSize, MREMAP_MAYMOVE);
  stop_and_resume();

  CHECK_EQ(*zeros, 42);
  pthread_t thread;
  void* seen = NULL;
  CHECK_OK(pthread_create(&thread, NULL, read_first, zeros));
  CHECK(pthread_join(thread, &seen) == 0 && seen == (void*)42);
  CHECK(has_flag(advised, " lo") && !has_flag(advised + kPage, " lo") && has_flag(locked + kSize, " lo"));
  CHECK(!has_flag(advised, " dd") && has_flag(advised + kPage, " dd") && has_flag(advised, " sr"));

  char path[64], name[64] = {0};
  CHECK(snprintf(path, sizeof path, "/proc/self/fd/%d", sealed) > 0 &&
        readlink(path, name, sizeof name - 1) > 0);
  CHECK(strstr(name, "memfd:named") != NULL && fcntl(sealed, F_GET_SEALS) == kSeals);
  CHECK_FAILS(flock(open(path, O_RDONLY), LOCK_SH | LOCK_NB), EWOULDBLOCK);
  *writable = 1;
  CHECK(option_of(listener, IPPROTO_TCP, TCP_KEEPIDLE) == 77 &&
        option_of(listener, SOL_SOCKET, SO_RCVBUF) == 40000);
  expect_signal_from(ends);
  expect_time_of_day(alarm_clock);
  CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
}
