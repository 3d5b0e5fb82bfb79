// daemon from a worker ends the old process with all its threads, and the new one can start threads.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/threading.h"

static int channel[2];

static void* report(void* text) {
  CHECK_EQ(getsid(0), getpid());
  CHECK_EQ(write(channel[1], text, 2), 2);
  return NULL;
}

static void* detach(void* unused) {
  char* text = allocate(2);
  text[0] = 'o';
  CHECK_OK(daemon(0, 1));
  text[1] = 'k';
  run_in_thread(report, text);
  exit(0);
  return unused;
}

int main(void) {
  CHECK_OK(pipe(channel));
  pid_t child = fork_or_fail();
  if (child == 0) {
    start_bystander();
    run_in_thread(detach, NULL);
    _exit(1);
  }
  CHECK_OK(close(channel[1]));
  CHECK_OK(exit_code_of(child));
  char text[3] = "";
  CHECK_EQ(read(channel[0], text, 2), 2);
  CHECK_OK(strcmp(text, "ok"));
  CHECK_EQ(read(channel[0], text, 1), 0);
}
