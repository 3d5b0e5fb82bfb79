// scenes NAME: one situation each, on a file called "data" that starts as "old". Those that end by SIGKILL
// have committed "new".
#include <linux/fs.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "../conformance/common/threading.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file;
static char* text;

static void set_text(const char* word) { memcpy(text, word, 3); }

static char* try_to_map(const char* path) {
  CHECK((file = open(path, O_RDWR)) >= 0);
  return mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void change(const char* path) {
  CHECK((text = try_to_map(path)) != MAP_FAILED);
  set_text("new");
}

static void commit(void) {
  change("data");
  CHECK_OK(msync(text, 3, MS_SYNC));
}

static void let_go(void) {
  CHECK_OK(munmap(text, 3));
  CHECK_OK(close(file));
}

static void die(void) {
  set_text("bad");
  raise(SIGKILL);
}

static void show(void) {
  char found[8] = "";
  CHECK(read(open("data", O_RDONLY), found, sizeof found - 1) >= 0);
  dprintf(STDOUT_FILENO, "%s\n", found);
}

static int status_of_child(void (*body)(void)) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) body(), exit(0);
  int status;
  CHECK_EQ(waitpid(child, &status, 0), child);
  return status;
}

static void crash(void) { commit(), die(); }

static void wait_for_input(void) {
  commit();
  dprintf(STDOUT_FILENO, "open\n");
  CHECK(getchar() == EOF);
}

static void close_in_region(void) {
  CHECK_OK(pthread_mutex_lock(&lock));
  change("data"), let_go();
  CHECK_OK(pthread_mutex_unlock(&lock));
  CHECK_OK(system("cat data"));
  raise(SIGKILL);
}

static void* spoil_under_lock(void* started) {
  CHECK_OK(pthread_mutex_lock(&lock));
  set_text("bad");
  CHECK_EQ(pwrite(file, "worse", 5, 3), 5);
  *(atomic_int*)started = 1;
  return sleep_forever(NULL);
}

static void exit_amid_region(void) {
  static atomic_int started;
  commit();
  start_thread(spoil_under_lock, &started);
  await_value(&started, 1);
}

static void rename_and_crash(void) {
  commit();
  CHECK_OK(mkdir("first", 0700));
  CHECK_OK(rename("data", "first/moved"));
  CHECK_OK(rename("first", "second"));
  die();
}

// As a database replaces itself with a compact copy.
static void publish_and_crash(void) {
  CHECK_OK(pthread_mutex_lock(&lock));
  const int fresh = creat("data.tmp", 0600);
  CHECK(write(fresh, "tmp", 3) == 3 && close(fresh) == 0);
  change("data.tmp"), let_go();
  CHECK_OK(unlink("data"));
  CHECK_OK(rename("data.tmp", "data"));
  raise(SIGKILL);
}

static void replace_and_crash(void) {
  commit();
  CHECK_OK(unlink("data"));
  CHECK_EQ(write(creat("data", 0600), "old", 3), 3);
  die();
}

static void map_another(void) { CHECK(try_to_map("data2") != MAP_FAILED); }

static void fork_children(void) {
  change("data");
  CHECK_OK(close(creat("data2", 0600)));
  CHECK_OK(status_of_child(map_another));
  CHECK_OK(system("true"));
  CHECK(system("cat data") != 0);
}

static void supervise(void) {
  CHECK_EQ(WTERMSIG(status_of_child(crash)), SIGKILL);
  show();
}

static void become_cat(void) {
  change("data");
  CHECK_OK(unsetenv("LD_PRELOAD"));
  CHECK_NEVER_RETURNS(execlp("cat", "cat", "data", NULL));
}

static void ask_too_much(void) {
  const int reader = open("data", O_RDONLY);
  void* early = mmap(NULL, 3, PROT_READ, MAP_SHARED, reader, 0);
  CHECK_FAILS(try_to_map("data"), EBUSY);
  CHECK_FAILS(mmap(early, 3, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0), EINVAL);
  CHECK_OK(munmap(early, 3));
  change("data");
  CHECK_FAILS(mprotect(text, 3, PROT_NONE), EACCES);
  CHECK_FAILS(ftruncate(file, 1L << 39), EFBIG);
  CHECK_FAILS(sendfile(STDOUT_FILENO, reader, NULL, 3), EINVAL);
  CHECK_OK(pthread_mutex_lock(&lock));
  CHECK_FAILS(rename("data", "moved"), EBUSY);
  CHECK_FAILS(execlp("true", "true", NULL), EBUSY);
  CHECK_OK(pthread_mutex_unlock(&lock));
}

// Each would use the file on the disk, or put the bytes in the wrong place.
static void use_rarer_calls(void) {
  enum { kNoAppend = 0x20, kUnknownFlag = 1 << 20 };
  commit();
  const int appender = open("data", O_WRONLY | O_APPEND);
  const struct iovec letter = {"N", 1};
  CHECK_EQ(pwritev2(appender, &letter, 1, 0, kNoAppend), 1);
  CHECK_FAILS(pwritev2(appender, &letter, 1, 0, kUnknownFlag), EOPNOTSUPP);
  char argument[256] = {0};
  CHECK_FAILS(ioctl(file, _IOW('X', 57, char[48]), argument), EOPNOTSUPP);  // FS_IOC_ZERO_RANGE
  CHECK_FAILS(ioctl(file, FIBMAP, argument), EOPNOTSUPP);
  const int other = creat("other", 0600);
  CHECK_FAILS(ioctl(other, _IOW('X', 129, char[40]), argument), EOPNOTSUPP);  // XFS_IOC_EXCHANGE_RANGE
  CHECK_FAILS(ioctl(other, _IOW('X', 57, char[48]), argument), EINVAL);
  CHECK_FAILS(syscall(SYS_open_by_handle_at, other, argument, O_WRONLY | O_TRUNC), ENOSYS);
  CHECK_OK(symlink("data", "alias") | pthread_mutex_lock(&lock));
  CHECK_FAILS(linkat(AT_FDCWD, "alias", AT_FDCWD, "linked", AT_SYMLINK_FOLLOW), EBUSY);
  CHECK_OK(pthread_mutex_unlock(&lock));
}

static void keep_record_lock(void) {
  struct flock whole = {.l_type = F_WRLCK};
  const int holder = open("data", O_RDWR);
  CHECK_OK(fcntl(holder, F_SETLK, &whole));
  commit();
  CHECK_OK(fcntl(file, F_OFD_GETLK, &whole));
  CHECK_EQ(whole.l_type, F_WRLCK);
}

static void check_record_lock(void) {
  struct flock whole = {.l_type = F_WRLCK};
  CHECK_OK(fcntl(open("data", O_RDWR), F_OFD_GETLK, &whole));
  CHECK_EQ(whole.l_type, F_WRLCK);
  CHECK_EQ(lseek(STDIN_FILENO, 0, SEEK_CUR), 1);
}

static void exec_with_record_lock(void) {
  change("data");
  CHECK(dup2(file, STDIN_FILENO) == STDIN_FILENO && lseek(file, 1, SEEK_SET) == 1);
  CHECK_OK(fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK}));
  CHECK_NEVER_RETURNS(execl("/proc/self/exe", "scenes", "locked", NULL));
}

static void only_read_through_mapping(void) {
  CHECK((text = mmap(NULL, 3, PROT_READ, MAP_SHARED, file = open("data", O_RDWR), 0)) != MAP_FAILED);
  CHECK_FAILS(mprotect(text, 3, PROT_READ | PROT_WRITE), EACCES);
  CHECK(pwrite(file, "new", 3, 0) == 3 && text[0] == 'n');
  raise(SIGKILL);
}

static void close_another_between_syncs(void) {
  commit();
  char* const first = text;
  CHECK_OK(close(creat("data2", 0600)) | truncate("data2", 3));
  change("data2");
  first[0] = 'X';
  let_go();
  raise(SIGKILL);
}

static void fail_to_rename(void) {
  commit();
  CHECK_OK(pthread_mutex_lock(&lock));
  set_text("bad"), let_go();
  CHECK_FAILS(rename("data", "missing/data"), ENOENT);
  CHECK_FAILS(link("data", "."), EEXIST);
  raise(SIGKILL);
}

static void* sync_and_wait(void* unused) {
  static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  CHECK_OK(pthread_mutex_lock(&lock));
  commit();
  CHECK_OK(pthread_cond_wait(&never, &lock));
  return die(), unused;
}

static void end_region_by_waiting(void) { run_in_thread(sync_and_wait, NULL); }

static void make_read_only(void) {
  change("data");
  CHECK_OK(fchmod(file, 0400));
}

static void remove_one_name(void) {
  CHECK_OK(link("data", "other"));
  change("data");
  CHECK_FAILS(unlink("data"), EBUSY);
}

static void rotate_and_crash(void) {
  commit();
  CHECK_OK(rename("data", "rotated"));
  die();
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*play)(void);
  } kScenes[] = {{"show", show},
                 {"commit", commit},
                 {"crash", crash},
                 {"wait", wait_for_input},
                 {"close", close_in_region},
                 {"exit", exit_amid_region},
                 {"rename", rename_and_crash},
                 {"replace", replace_and_crash},
                 {"fork", fork_children},
                 {"supervise", supervise},
                 {"exec", become_cat},
                 {"refusals", ask_too_much},
                 {"rare", use_rarer_calls},
                 {"lock", keep_record_lock},
                 {"locked", check_record_lock},
                 {"exec-locked", exec_with_record_lock},
                 {"publish", publish_and_crash},
                 {"read", only_read_through_mapping},
                 {"two", close_another_between_syncs},
                 {"misname", fail_to_rename},
                 {"condition", end_region_by_waiting},
                 {"protect", make_read_only},
                 {"names", remove_one_name},
                 {"rotate", rotate_and_crash}};
  CHECK(argc >= 2);
  for (size_t i = 0; i < sizeof kScenes / sizeof *kScenes; i++) {
    if (strcmp(argv[1], kScenes[i].name) == 0) return kScenes[i].play(), 0;
  }
  // Otherwise they are files to change, and never to commit.
  for (int i = 1; i < argc; i++) change(argv[i]);
  raise(SIGKILL);
}
