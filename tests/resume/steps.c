// Does what its arguments say, one after another.
#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "job.h"

static char directory[4096];

static void copy_some(int from) {
  char bytes[4];
  const long count = read(from, bytes, sizeof bytes);
  CHECK(count >= 0 && write(STDOUT_FILENO, bytes, count) == count);
}

static void add_line(const char* text) {
  static int results = -1;
  if (results < 0) results = open("results", O_WRONLY | O_CREAT | O_APPEND, 0600);
  CHECK(results >= 0 && (text[0] == '\0' || dprintf(results, "%s\n", text) > 0));
}

static void fill_slot(char letter) {
  const int slots = open("slots", O_WRONLY);
  CHECK_EQ(pwrite(slots, &letter, 1, letter - 'a'), 1);
  CHECK_OK(close(slots));
}

static void map_input(void) {
  char* memory = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, open("input", O_RDWR), 0);
  CHECK(memory != MAP_FAILED);
  memory[0] = 'O';
}

// None of this is another program's doing.
static void change_mapped_input(void) {
  const int file = open("input", O_RDWR);
  const int reader = open("input", O_RDONLY);
  char* memory = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(memory != MAP_FAILED);
  memory[1]++;
  CHECK_EQ(pwrite(file, "S", 1, 8), 1);
  CHECK_OK(fallocate(file, FALLOC_FL_KEEP_SIZE, 0, 4096) | close(file) | munmap(memory, 1) | close(reader));
}

static void publish(void) {
  put_file("draft", O_CREAT | O_EXCL, "ours");
  CHECK_OK(rename("draft", "latest"));
}

// Its clean-up takes long enough for many commits.
static void clean_up(int signal) {
  for (int i = 0; i < 30; i++) poll(NULL, 0, 10);  // NOLINT(bugprone-signal-handler): POSIX allows it
  _exit(128 + signal);
}

static void be_interrupted(void) {
  CHECK(signal(SIGINT, clean_up) != SIG_ERR);
  write_text(STDERR_FILENO, "ready\n");
  while (access("spared", F_OK) != 0) usleep(1000);
}

// Each call finds the numbers that the first has found, in every way of asking.
static void check_numbers(int index, int parent, const char* name) {
  static struct stat first[3];
  struct stat named, opened;
  struct statx extended;
  const int file = openat(parent, name, O_RDONLY);
  CHECK_OK(fstatat(parent, name, &named, 0) | syscall(SYS_fstat, file, &opened) | close(file));
  CHECK_OK(statx(parent, name, 0, STATX_INO, &extended));
  if (first[index].st_ino == 0) first[index] = named;
  CHECK(named.st_ino == first[index].st_ino && named.st_dev == first[index].st_dev);
  CHECK(opened.st_ino == named.st_ino && opened.st_dev == named.st_dev);
  CHECK(extended.stx_ino == named.st_ino &&
        makedev(extended.stx_dev_major, extended.stx_dev_minor) == named.st_dev);
}

// These only look the remembered directory up. A kernel or a file system may lack them.
static void look_up_directory(void) {
  enum { kGetxattrat = 464, kListxattrat = 465, kFileGetattr = 468 };
  unsigned long buffer[32] = {0};
  int mount = 0;
  CHECK(syscall(kGetxattrat, AT_FDCWD, directory, 0, "user.none", buffer, 16) >= 0 || errno != ENOENT);
  CHECK(syscall(kListxattrat, AT_FDCWD, directory, 0, NULL, 0) >= 0 || errno != ENOENT);
  CHECK(syscall(SYS_name_to_handle_at, AT_FDCWD, directory, buffer, &mount, 0) >= 0 || errno != ENOENT);
  CHECK(syscall(kFileGetattr, AT_FDCWD, directory, buffer, 24, 0) >= 0 || errno != ENOENT);
  const int watcher = inotify_init();
  CHECK(inotify_add_watch(watcher, directory, IN_CREATE) >= 0 && close(watcher) == 0);
}

static void list_own_directory(void) {
  DIR* listing = opendir(".");
  CHECK(listing != NULL);
  for (const struct dirent* entry = NULL; (entry = readdir(listing)) != NULL;) {
    struct stat status;
    CHECK(strstr(entry->d_name, "nvthreads") == NULL && lstat(entry->d_name, &status) == 0);
    CHECK(entry->d_name[0] == '.' || status.st_ino == entry->d_ino);
  }
  CHECK_OK(closedir(listing));
}

// The first call makes some temporary files, and each later one checks them and adds to one.
static void use_scratch(void) {
  static char folder[4096], text[64];
  static int kept = -1;
  if (kept < 0) {
    CHECK(snprintf(folder, sizeof folder, "%s/scratch", getenv("TMPDIR")) > 0);
    CHECK_OK(mkdir(folder, 0750));
  }
  const int top = open(folder, O_PATH);
  if (kept < 0) {
    CHECK_OK(mkdirat(top, "empty", 0500) | symlinkat("file", top, "link"));
    kept = openat(top, "file", O_WRONLY | O_CREAT | O_EXCL, 0640);
    CHECK_OK(linkat(top, "file", top, "second", 0));
  }
  struct stat status;
  CHECK(fstatat(top, "empty", &status, 0) == 0 && status.st_mode == (S_IFDIR | 0500));
  CHECK(fstatat(top, "link", &status, 0) == 0 && (status.st_mode & 0707) == 0600);
  check_numbers(0, top, "file");
  check_numbers(1, top, "empty");
  const int reader = openat(top, "link", O_RDONLY);
  expect_text(reader, text);
  write_text(kept, "x");
  text[strlen(text)] = 'x';
  CHECK_OK(close(reader) | close(top));
}

static void make_large_temporary(void) {
  const int folder = open(getenv("TMPDIR"), O_PATH);
  CHECK_OK(posix_fallocate(openat(folder, "large", O_WRONLY | O_CREAT, 0600), 0, 257 << 20));
}

// From now on, in every thread of this process, as on a disk that has failed.
static void make_fsync_fail(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_fsync, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EIO), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK_OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                   &(struct sock_fprog){4, rules}));
}

static off_t size_of_undo_logs(void) {
  struct stat even, odd;
  CHECK_OK(stat("steps.nvstore/undo/0", &even) | stat("steps.nvstore/undo/1", &odd));
  return even.st_size + odd.st_size;
}

// Writes too fast for each record to be synced, and then waits for the one that says that they are complete.
static void flood_and_rest(void) {
  for (int i = 0; i < 5000; i++) add_line("ours");
  const off_t size = size_of_undo_logs();
  for (int i = 0; i < 1000 && size_of_undo_logs() == size && access("spared", F_OK) != 0; i++) usleep(10000);
}

static void* print_many(void* unused) {
  for (int i = 0; i < 20000; i++) {
    const char letter = (char)('a' + i % 26);
    CHECK_EQ(write(STDOUT_FILENO, &letter, 1), 1);
    if (i == 10000) die_once();
  }
  return unused;
}

static void print_in_a_crowd(void) {
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) CHECK_OK(pthread_create(&threads[i], NULL, print_many, NULL));
  for (int i = 0; i < 3; i++) CHECK_OK(pthread_join(threads[i], NULL));
}

static void* splice_to_output(void* ends) {
  CHECK_EQ(splice(((int*)ends)[0], NULL, STDOUT_FILENO, NULL, 100, 0), 5);
  return NULL;
}

static void stop_in_a_splice(void) {
  int ends[2];
  pthread_t thread;
  CHECK_OK(pipe(ends));
  CHECK_OK(pthread_create(&thread, NULL, splice_to_output, ends));
  CHECK_OK(usleep(100000));
  stop_and_resume();
  write_text(ends[1], "late\n");
  CHECK_OK(pthread_join(thread, NULL));
}

static void await_go(void) {
  write_text(STDERR_FILENO, "ready\n");
  while (access("go", F_OK) != 0) usleep(1000);
}

static void act(const char* step, char** rest) {
  static int input = -1, watcher = -1;
  if (strcmp(step, "stop") == 0) return stop_and_resume();
  if (strcmp(step, "die") == 0) return die_once();
  if (strcmp(step, "sleep") == 0) return (void)sleep_forever(NULL);
  if (strcmp(step, "fail") == 0) exit(3);
  if (strcmp(step, "tempfail") == 0) exit(75);
  if (strcmp(step, "abort") == 0) abort();
  if (strcmp(step, "need") == 0) return access("needed", F_OK) == 0 ? (void)0 : exit(3);
  if (strcmp(step, "nap") == 0) return CHECK_OK(usleep(100000));
  if (strcmp(step, "interrupt") == 0) return be_interrupted();
  if (strcmp(step, "scratch") == 0) return use_scratch();
  if (strncmp(step, "add=", 4) == 0) return add_line(step + 4);
  if (strncmp(step, "slot=", 5) == 0) return fill_slot(step[5]);
  if (strcmp(step, "task") == 0) return add_line(getenv("SLURM_ARRAY_TASK_ID"));
  if (strcmp(step, "preload") == 0) return CHECK(dprintf(STDOUT_FILENO, "%s\n", getenv("LD_PRELOAD")) > 0);
  if (strcmp(step, "large") == 0) return make_large_temporary();
  if (strcmp(step, "unsyncable") == 0) return make_fsync_fail();
  if (strcmp(step, "heading") == 0) return put_file("results", O_CREAT | O_TRUNC, "heading\n");
  if (strcmp(step, "quiet-child") == 0) return CHECK_OK(system("true"));  // NOLINT(cert-env33-c)
  if (strcmp(step, "tidy") == 0)
    return CHECK_OK(unlinkat(open(getenv("TMPDIR"), O_PATH), "scratch/second", 0));
  if (strcmp(step, "move-out") == 0)
    return CHECK_OK(
        renameat2(open(getenv("TMPDIR"), O_PATH), "scratch/second", AT_FDCWD, "moved", RENAME_NOREPLACE));
  if (strcmp(step, "flood") == 0) return flood_and_rest();
  if (strcmp(step, "crowd") == 0) return print_in_a_crowd();
  if (strcmp(step, "await") == 0) return await_go();
  if (strcmp(step, "blank") == 0) return CHECK(open("results", O_WRONLY | O_CREAT | O_TRUNC, 0600) >= 0);
  if (strcmp(step, "numbers") == 0) return check_numbers(2, AT_FDCWD, "input");
  if (strcmp(step, "list") == 0) return list_own_directory();
  if (strcmp(step, "remove") == 0) return CHECK_OK(unlink("input"));
  if (strcmp(step, "seed") == 0) return add_line(getenv("SEED") != NULL ? getenv("SEED") : "none");
  if (strcmp(step, "remap") == 0) return change_mapped_input();
  if (strcmp(step, "touch") == 0) return CHECK_EQ(pwrite(open("input", O_WRONLY), "S", 1, 8), 1);
  if (strcmp(step, "splice") == 0) return stop_in_a_splice();
  if (strcmp(step, "map") == 0) return map_input();
  if (strcmp(step, "publish") == 0) return publish();
  if (strcmp(step, "exec") == 0) CHECK_NEVER_RETURNS(execv(rest[0], rest));
  if (strcmp(step, "child") == 0)
    return CHECK_OK(system("env | grep NVTHREADS_RESUME || echo child"));  // NOLINT(cert-env33-c)
  if (strcmp(step, "watch") == 0) return CHECK((watcher = inotify_init()) >= 0);
  if (strcmp(step, "unwatch") == 0) return CHECK_OK(close(watcher));
  if (strcmp(step, "open") == 0) return CHECK((input = open("input", O_RDONLY)) >= 0);
  if (strcmp(step, "update") == 0) return CHECK((input = open("input", O_RDWR)) >= 0);
  if (strcmp(step, "read") == 0) return copy_some(input);
  if (strcmp(step, "close") == 0) return CHECK_OK(close(input));
  if (strcmp(step, "stdin") == 0) return copy_some(STDIN_FILENO);
  if (strcmp(step, "look") == 0) return look_up_directory();
  if (strcmp(step, "remember") == 0) return CHECK(getcwd(directory, sizeof directory - 16) != NULL);
  if (strcmp(step, "create") == 0)
    return put_file(strncat(directory, "/created", 9), O_CREAT | O_EXCL, "made");
  dprintf(strcmp(step, "complaint") == 0 ? STDERR_FILENO : STDOUT_FILENO, "%s\n", step);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) act(argv[i], &argv[i + 1]);
}
