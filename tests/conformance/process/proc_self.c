// /proc/self/cmdline and exe describe the program in every thread, and cmdline follows a rewritten argv.
// status and statm can be read after the thread that opened them has gone.
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

static char* name;

static void* check_proc(void* unused) {
  char text[PATH_MAX] = "";
  int fd = open("/proc/self/cmdline", O_RDONLY);
  CHECK_EQ(read(fd, text, sizeof text), strlen(name) + 1);
  CHECK_OK(strcmp(text, name));
  CHECK_OK(close(fd));
  memset(text, 0, sizeof text);
  CHECK(readlink("/proc/self/exe", text, sizeof text - 1) > 0);
  CHECK(strstr(text, "/process/proc_self") != NULL);
  return unused;
}

static void* retitle(void* unused) {
  name[0] = '#';
  return unused;
}

static void* open_and_leave(void* path) {
  // Its process then serves no other thread.
  gettid();
  return (void*)(long)open(path, O_RDONLY);
}

static void* read_often(void* file) {
  char text[4096];
  for (int round = 0; round < 20; round++) {
    CHECK(pread((int)(long)file, text, sizeof text, 0) > 0);
    usleep(1000);
  }
  return NULL;
}

static void check_kept_open(char* path) {
  void* file = run_in_thread(open_and_leave, path);
  read_often(file);
  run_in_thread(read_often, file);
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 1);
  name = argv[0];
  run_in_thread(check_proc, NULL);
  run_in_thread(retitle, NULL);
  check_proc(NULL);
  check_kept_open("/proc/self/status");
  check_kept_open("/proc/self/statm");
}
