// /proc/self/cmdline and exe describe the program in every thread, and cmdline follows a rewritten argv.
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/check.h"
#include "common/threading.h"

static char* name;

static void* check_proc(void* unused) {
  char text[PATH_MAX] = "";
  int fd = open("/proc/self/cmdline", O_RDONLY);
  CHECK_EQ(read(fd, text, sizeof text), strlen(name) + 1);
  CHECK_OK(strcmp(text, name));
  CHECK_OK(close(fd));
  memset(text, 0, sizeof text);
  CHECK(readlink("/proc/self/exe", text, sizeof text - 1) > 0);
  CHECK(strstr(text, "/process_proc_self") != NULL);
  return unused;
}

static void* retitle(void* unused) {
  name[0] = '#';
  return unused;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 1);
  name = argv[0];
  run_in_thread(check_proc, NULL);
  run_in_thread(retitle, NULL);
  check_proc(NULL);
}
