// A thread inherits its creator's name, and any thread can read or set any other's.
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "../common/check.h"
#include "../common/threading.h"

static pthread_t main_thread;
static atomic_int step;

static void check_name(pthread_t thread, const char* expected) {
  char name[16];
  CHECK_OK(pthread_getname_np(thread, name, sizeof name));
  CHECK_OK(strcmp(name, expected));
}

static void write_name(const char* path, const char* name) {
  const int file = open(path, O_WRONLY);
  CHECK_EQ(write(file, name, strlen(name)), strlen(name));
  CHECK_OK(close(file));
}

static void check_name_in_status(const char* expected) {
  char name[16];
  FILE* status = fopen("/proc/self/status", "r");
  CHECK(status != NULL && fscanf(status, "Name: %15[^\n]", name) == 1);
  CHECK_OK(strcmp(name, expected));
  CHECK_OK(fclose(status));
}

static void* worker(void* unused) {
  check_name(pthread_self(), "first");
  CHECK_OK(pthread_setname_np(pthread_self(), "by itself"));
  step = 1;
  await_value(&step, 2);
  check_name(pthread_self(), "by main");
  check_name(main_thread, "first");
  check_name_in_status("first");
  write_name("/proc/self/comm", "through a file, and too long");
  check_name(main_thread, "through a file,");
  check_name(pthread_self(), "by main");
  CHECK_OK(pthread_setname_np(main_thread, "by worker"));
  return unused;
}

int main(void) {
  main_thread = pthread_self();
  CHECK_OK(pthread_setname_np(main_thread, "first"));
  pthread_t thread = start_thread(worker, NULL);
  await_value(&step, 1);
  check_name(thread, "by itself");
  CHECK_OK(pthread_setname_np(thread, "by main"));
  step = 2;
  join_thread(thread);
  check_name(main_thread, "by worker");
}
