// The rarer ways to change a file are taken back too.
#include <linux/fs.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "../job.h"

enum { kSetxattrat = 463, kRemovexattrat = 466, kNoAppend = 0x20, kSparseSize = 1 << 30 };

static const char* const kNames[] = {"not appended", "appended", "flagged", "cloned",
                                     "punched",      "mode",     "time"};
static bool has_attributes;

static struct stat status_of(const char* path) {
  struct stat status;
  CHECK_OK(lstat(path, &status));
  return status;
}

static void write_with(const char* path, int open_flags, int write_flags) {
  const long result = pwritev2(open(path, O_WRONLY | open_flags), &(struct iovec){"X", 1}, 1, 0, write_flags);
  CHECK(result == 1 || errno == EOPNOTSUPP);
}

static void change_contents(void) {
  write_with("not appended", O_APPEND, kNoAppend);
  write_with("appended", 0, RWF_APPEND);
  const int flagged = open("flagged", O_WRONLY | O_APPEND);
  write_text(flagged, "X");
  CHECK_OK(fcntl(flagged, F_SETFL, 0));
  CHECK_EQ(pwrite(flagged, "X", 1, 0), 1);
  CHECK_OK(fcntl(flagged, F_SETFL, O_APPEND));
  CHECK_EQ(pwrite(flagged, "X", 1, 0), 1);
  // Few file systems have it.
  ioctl(open("cloned", O_WRONLY), FICLONE, open("mode", O_RDONLY));
  fallocate(open("punched", O_WRONLY), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 3);
  CHECK_EQ(pwrite(open("sparse", O_WRONLY), "X", 1, kSparseSize / 2), 1);
  CHECK_OK(truncate("sparse", 0));
  put_file("dangling", O_CREAT, "X");
}

static void change_attributes(void) {
  CHECK_OK(chmod("mode", 0400) | utimensat(AT_FDCWD, "time", (struct timespec[]){{1, 0}, {1, 0}}, 0));
  CHECK_OK(unlink("fifo") | rmdir("group"));
  if (!has_attributes) return;
  CHECK_OK(setxattr("time", "user.old", "X", 1, 0) | setxattr("time", "user.new", "X", 1, 0));
  // Linux 6.13 has added these.
  const uint64_t value[] = {(uintptr_t) "X", 1};
  CHECK(syscall(kSetxattrat, AT_FDCWD, "cloned", 0, "user.new", value, sizeof value) == 0 || errno == ENOSYS);
  CHECK(syscall(kRemovexattrat, AT_FDCWD, "cloned", 0, "user.old") == 0 || errno == ENOSYS);
}

// These would change files unseen.
static void expect_withheld(void) {
  CHECK_FAILS(syscall(SYS_io_uring_setup, 1, &(char[120]){0}), ENOSYS);
  CHECK_FAILS(syscall(SYS_openat2, AT_FDCWD, "mode", &(char[24]){0}, 24), ENOSYS);
  CHECK_FAILS(syscall(SYS_open_by_handle_at, AT_FDCWD, NULL, 0), ENOSYS);
  for (long number = 469; number <= 473; number++)
    CHECK_FAILS(syscall(number, -1, "mode", NULL, 0, 0), ENOSYS);
}

int main(void) {
  for (size_t i = 0; i < sizeof kNames / sizeof *kNames; i++) put_file(kNames[i], O_CREAT, kNames[i]);
  put_file("sparse", O_CREAT, "");
  CHECK_OK(truncate("sparse", kSparseSize) | symlink("target", "dangling") | mkfifo("fifo", 0600));
  CHECK_OK(mkdir("group", 0700) | chmod("group", 0777));
  has_attributes =
      setxattr("time", "user.old", "old", 3, 0) == 0 && setxattr("cloned", "user.old", "old", 3, 0) == 0;
  const struct timespec modified = status_of("time").st_mtim;
  stop_and_resume();

  for (size_t i = 0; i < sizeof kNames / sizeof *kNames; i++) expect_file(kNames[i], kNames[i]);
  CHECK(status_of("sparse").st_size == kSparseSize && status_of("sparse").st_blocks < 1024);
  CHECK(access("target", F_OK) != 0 && S_ISFIFO(status_of("fifo").st_mode));
  CHECK(status_of("mode").st_mode == (S_IFREG | 0600) && status_of("group").st_mode == (S_IFDIR | 0777));
  CHECK(status_of("time").st_mtim.tv_sec == modified.tv_sec &&
        status_of("time").st_mtim.tv_nsec == modified.tv_nsec);
  CHECK(!has_attributes ||
        (getxattr("time", "user.old", NULL, 0) == 3 && getxattr("time", "user.new", NULL, 0) < 0));
  CHECK(!has_attributes ||
        (getxattr("cloned", "user.old", NULL, 0) == 3 && getxattr("cloned", "user.new", NULL, 0) < 0));
  expect_withheld();
  change_contents();
  change_attributes();
  die_once();
}
