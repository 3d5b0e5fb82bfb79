/* Has the kernel write into persistent buffers that the program has never touched, and crashes. The next run
 * checks them, and has the kernel read one that it has not touched either. */
#include <nvthreads.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>

#include "../support/check.h"

enum { READ, PREAD, READV, RECV, RECVMSG, FREAD, BULK_BUFFERS, STAT = BULK_BUFFERS, UNAME, POLL, BUFFERS };
enum { SIZE = 3 * PAGE + 100, SEED = 7 };

static char* memory;

/* Astride page boundaries, and too far apart for a run of opened pages to reach the next. */
static void* buffer(int which) { return memory + which * 4 * MIB + PAGE - 48; }

static void read_from_file(const char* data) {
  FILE* stream = tmpfile();
  CHECK(stream);
  int file = fileno(stream);
  CHECK(pwrite(file, data, SIZE, 0) == SIZE);
  CHECK(pread(file, buffer(PREAD), SIZE, 0) == SIZE);
  CHECK(read(file, buffer(READ), SIZE) == SIZE);
  struct iovec parts[] = {{buffer(READV), 60}, {(char*)buffer(READV) + 60, SIZE - 60}};
  CHECK(lseek(file, 0, SEEK_SET) == 0 && readv(file, parts, 2) == SIZE);
  /* glibc reads a large request straight into the caller's buffer, without going through read's symbol. */
  CHECK(lseek(file, 0, SEEK_SET) == 0 && fread(buffer(FREAD), 1, SIZE, stream) == SIZE);
  CHECK(syscall(SYS_fstat, file, buffer(STAT)) == 0);
}

static void read_from_socket(const char* data) {
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  for (int i = 0; i < 2; i++) CHECK(send(ends[0], data, SIZE, 0) == SIZE);

  /* After the commit, the kernel's answer is the only change to this page. */
  struct pollfd* wanted = buffer(POLL);
  *wanted = (struct pollfd){.fd = ends[1], .events = POLLIN};
  CHECK(nvsync() == 0 && poll(wanted, 1, -1) == 1);

  CHECK(recv(ends[1], buffer(RECV), SIZE, 0) == SIZE);
  struct iovec whole = {buffer(RECVMSG), SIZE};
  struct msghdr message = {.msg_iov = &whole, .msg_iovlen = 1};
  CHECK(recvmsg(ends[1], &message, 0) == SIZE);
}

static void* fill_buffers(void* unused) {
  char data[SIZE];
  fill_pattern(data, SIZE, SEED);
  read_from_file(data);
  read_from_socket(data);
  CHECK(uname(buffer(UNAME)) == 0);
  return unused;
}

static void check_buffers(void) {
  char copy[SIZE];
  int ends[2];
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  CHECK(write(ends[0], buffer(READV), SIZE) == SIZE && read(ends[1], copy, SIZE) == SIZE);
  CHECK(has_pattern(copy, SIZE, SEED));

  for (int which = 0; which < BULK_BUFFERS; which++) CHECK(has_pattern(buffer(which), SIZE, SEED));
  CHECK(((struct stat*)buffer(STAT))->st_size == SIZE);
  CHECK(((struct pollfd*)buffer(POLL))->revents == POLLIN);
  CHECK(strcmp(((struct utsname*)buffer(UNAME))->machine, "x86_64") == 0);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  CHECK((memory = nvmalloc(BUFFERS * 4 * MIB, "buffers")));
  if (!nvcrashed()) {
    if (strcmp(argv[1], "in_a_worker") == 0)
      join_thread(start_thread(fill_buffers, 0));
    else
      fill_buffers(NULL);
  }
  check_buffers();
  CHECK(nvsync() == 0);
  if (!nvcrashed()) crash();
  return 0;
}
