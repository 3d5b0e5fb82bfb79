// After a kill, every file is as it was at the commit.
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "../job.h"

static const char* const kNames[] = {"open",       "appended", "overwritten", "emptied",  "cut",
                                     "removed",    "renamed",  "replaced",    "unlinked", "directory/inner",
                                     "kept/inner", "mapped",   "sent",        "grown",    "opened late"};

// Nothing is written while they have their names.
static void grow_without_names(int grown) {
  const int opened_late = open("opened late", O_RDWR);
  put_file("successor", O_CREAT | O_EXCL, "X");
  CHECK_OK(unlink("grown") | rename("successor", "opened late"));
  CHECK_EQ(pwrite(grown, "X", 1, 100), 1);
  CHECK_OK(ftruncate(opened_late, 100));
}

static void change_everything(int open_file, int unlinked) {
  write_text(open_file, " and more");
  CHECK_EQ(pwritev(open_file, &(struct iovec){"X", 1}, 1, 1), 1);
  put_file("appended", O_APPEND, " and more");
  put_file("overwritten", 0, "XX");
  put_file("emptied", O_TRUNC, "X");
  put_file("created", O_CREAT | O_EXCL, "X");
  CHECK_OK(truncate("cut", 1) | unlink("removed") | rename("renamed", "replaced") | unlink("unlinked"));
  CHECK_EQ(pwrite(unlinked, "X", 1, 0), 1);
  put_file("removed", O_CREAT | O_EXCL, "another");
  CHECK_OK(rename("directory", "elsewhere") | unlink("elsewhere/inner") | rmdir("elsewhere"));
  CHECK_OK(mkdir("made", 0700) | symlink("..", "made/link") | link("open", "made/name") | unlink("link"));
  put_file("temporary", O_CREAT | O_EXCL, "X");
  CHECK(rename("temporary", "kept") != 0 && unlink("temporary") == 0 && rename("kept", "moved") == 0);
  char* memory = mmap(NULL, 1, PROT_WRITE, MAP_SHARED, open("mapped", O_RDWR), 0);
  CHECK(memory != MAP_FAILED);
  memory[0] = 'X';
  CHECK_EQ(sendfile(open("sent", O_WRONLY), open("created", O_RDONLY), NULL, 1), 1);
}

int main(void) {
  CHECK_OK(mkdir("directory", 0700) | mkdir("kept", 0700) | symlink("open", "link"));
  for (size_t i = 0; i < sizeof kNames / sizeof *kNames; i++) put_file(kNames[i], O_CREAT, kNames[i]);
  const int open_file = open("open", O_WRONLY), unlinked = open("unlinked", O_WRONLY),
            grown = open("grown", O_RDWR);
  CHECK(lseek(open_file, 0, SEEK_END) == 4 && fchmod(open_file, 0400) == 0);
  stop_and_resume();

  for (size_t i = 0; i < sizeof kNames / sizeof *kNames; i++) expect_file(kNames[i], kNames[i]);
  expect_file("link", "open");
  CHECK(access("created", F_OK) != 0 && access("made", F_OK) != 0 && access("elsewhere", F_OK) != 0);
  change_everything(open_file, unlinked);
  grow_without_names(grown);
  die_once();
  expect_file("open", "oXen and more");
}
