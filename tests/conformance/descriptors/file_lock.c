// A POSIX file lock belongs to the process. It outlives its thread, and mapping the file does not drop it.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static int fd;
static char* mapping;

static struct flock whole_file(void) { return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET}; }

static void* take_lock(void* unused) {
  struct flock lock = whole_file();
  CHECK_OK(fcntl(fd, F_SETLK, &lock));
  return unused;
}

static void* map_file(void* unused) {
  mapping = map_or_fail(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
  return unused;
}

static void check_still_locked(void) {
  pid_t child = fork_or_fail();
  if (child == 0) {
    struct flock lock = whole_file();
    CHECK_OK(fcntl(fd, F_GETLK, &lock));
    _exit(lock.l_type != F_WRLCK);
  }
  CHECK_OK(exit_code_of(child));
}

int main(void) {
  fd = create_file(kPage, 'a');
  run_in_thread(take_lock, NULL);
  take_lock(NULL);
  run_in_thread(map_file, NULL);
  CHECK_EQ(mapping[0], 'a');
  check_still_locked();
  CHECK_OK(munmap(mapping, kPage));
  check_still_locked();
}
