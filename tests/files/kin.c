// kin NAME: one situation each, in which relatives map a file called "data" each for itself. It starts as
// "old".
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../conformance/common/threading.h"

enum { kWorkers = 3, kSize = 3 };

static int to_child[2];
static int to_parent[2];
// Apart from to_child, where a quick worker that awaits the end would take the word meant for a slow one.
static int go_on[2];

static char* map_file(void) {
  const int file = open("data", O_RDWR);
  CHECK(file >= 0);
  char* text = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(text != MAP_FAILED);
  CHECK_OK(close(file));
  return text;
}

static void tell(const int* channel) { CHECK_EQ(write(channel[1], "", 1), 1); }
static void hear(const int* channel) { CHECK_EQ(read(channel[0], &(char){0}, 1), 1); }
static void await_parents_end(void) { CHECK_EQ(read(to_child[0], &(char){0}, 1), 0); }

static void start(void (*body)(int), int number) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child != 0) return;
  CHECK_OK(close(to_child[1]));
  body(number);
  _exit(0);
}

static void work(int number) {
  tell(to_parent);
  hear(go_on);
  char* text = map_file();
  text[number] = "new"[number];
  tell(to_parent);
  await_parents_end();
}

static void work_and_unmap(int number) {
  tell(to_parent);
  hear(go_on);
  char* text = map_file();
  text[number] = "new"[number];
  CHECK_OK(munmap(text, kSize));
  tell(to_parent);
  await_parents_end();
}

// All are still running on return.
static void run_pool(void (*body)(int)) {
  for (int i = 0; i < kWorkers; i++) start(body, i);
  CHECK_OK(close(to_parent[1]));
  for (int i = 0; i < kWorkers; i++) hear(to_parent);
  for (int i = 0; i < kWorkers; i++) tell(go_on);
  for (int i = 0; i < kWorkers; i++) hear(to_parent);
}

static void join_workers(void) {
  run_pool(work);
  char* text = map_file();
  CHECK_OK(memcmp(text, "new", kSize));
  text[0] = 'f';
  raise(SIGKILL);
}

static void write_unsynced_and_crash(int unused) {
  (void)unused;
  map_file()[0] = 'X';
  raise(SIGKILL);
}

static void map_before_and_after(void) {
  CHECK_OK(munmap(map_file(), kSize));
  run_pool(work_and_unmap);
  CHECK_OK(memcmp(map_file(), "new", kSize));
  write_unsynced_and_crash(0);
}

static void* write_late(void* text) {
  hear(to_child);
  CHECK_EQ((*(char**)text)[kSize - 1], 'w');
  (*(char**)text)[1] = 'e';
  return NULL;
}

// The second worker has opened the file early, and has a thread that is older than its mapping.
static void work_on_parents_file(int number) {
  char* text = NULL;
  const int early = open("data", O_RDWR);
  pthread_t thread = 0;
  tell(to_parent);
  if (number == 0) {
    hear(go_on);
    map_file()[0] = 'n';
  } else {
    thread = start_thread(write_late, &text);
    hear(go_on);
    CHECK((text = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, early, 0)) != MAP_FAILED);
    tell(to_parent);
    CHECK_OK(pthread_join(thread, NULL));
  }
}

static void map_after_forking(void) {
  for (int i = 0; i < 2; i++) start(work_on_parents_file, i);
  CHECK_OK(close(to_parent[1]));
  for (int i = 0; i < 2; i++) hear(to_parent);
  char* text = map_file();
  text[kSize - 1] = 'w';
  for (int i = 0; i < 2; i++) tell(go_on);
  hear(to_parent);
  tell(to_child);
  for (int i = 0, status = 0; i < 2; i++) CHECK(wait(&status) > 0 && status == 0);
  CHECK_OK(memcmp(text, "new", kSize));
  CHECK_OK(msync(text, kSize, MS_SYNC));
  text[0] = 'X';
  raise(SIGKILL);
}

static void restart_lone_server(void) {
  for (int round = 0; round < 2; round++) {
    start(write_unsynced_and_crash, 0);
    int status = 0;
    CHECK(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  }
}

static void* linger(void* unused) { return sleep_forever(unused); }

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// It waits for its first region to commit by itself, and is killed in the second.
static void kill_daemon(void) {
  char* text = map_file();
  text[0] = 'n';
  CHECK_OK(daemon(1, 1));
  CHECK_OK(memcmp(text, "nld", kSize));
  start_thread(linger, NULL);
  CHECK_OK(pthread_mutex_lock(&lock));
  text[1] = 'e';
  text[2] = 'w';
  CHECK_OK(pthread_mutex_unlock(&lock));
  CHECK_EQ(write(STDOUT_FILENO, "unlocked\n", 9), 9);
  CHECK_EQ(read(STDIN_FILENO, &(char){0}, 1), 0);
  CHECK_OK(pthread_mutex_lock(&lock));
  text[0] = 'f';
  raise(SIGKILL);
}

static void end_daemon(void) {
  char* text = map_file();
  CHECK_OK(daemon(1, 1));
  memcpy(text, "new", kSize);
}

static void terminate_daemon(void) {
  char* text = map_file();
  start_thread(linger, NULL);
  CHECK_OK(daemon(1, 1));
  CHECK_OK(close(to_child[1]));
  await_parents_end();
  start_thread(linger, NULL);
  CHECK_OK(pthread_mutex_lock(&lock));
  memcpy(text, "new", kSize);
  CHECK_OK(pthread_mutex_unlock(&lock));
  CHECK_OK(kill(getpid(), SIGTERM));
  linger(NULL);
}

static void do_nothing(void) {}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*play)(void);
  } kScenes[] = {{"join", join_workers},        {"before-and-after", map_before_and_after},
                 {"lone", restart_lone_server}, {"pool-first", map_after_forking},
                 {"daemon", terminate_daemon},  {"killed-daemon", kill_daemon},
                 {"ending-daemon", end_daemon}, {"nothing", do_nothing}};
  CHECK(argc == 2);
  CHECK_OK(pipe(to_child) | pipe(to_parent) | pipe(go_on));
  for (size_t i = 0; i < sizeof kScenes / sizeof *kScenes; i++) {
    if (strcmp(argv[1], kScenes[i].name) != 0) continue;
    kScenes[i].play();
    return 0;
  }
  return 2;
}
