// A memory call that the kernel rejects gives its error and changes nothing, wherever it points.
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS, kMoveTo = MREMAP_MAYMOVE | MREMAP_FIXED };

static void misuse_mapping_calls(char* page) {
  CHECK_FAILS(munmap(page + 1, kPage), EINVAL);
  CHECK_FAILS(munmap(page, 0), EINVAL);
  CHECK_FAILS(munmap(page, -kPage), EINVAL);
  CHECK_FAILS(mmap(page + 1, 1, PROT_READ, kAnonymous | MAP_FIXED, -1, 0), EINVAL);
  CHECK_FAILS(mmap(page, kPage, PROT_READ, MAP_ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
  CHECK_FAILS(mmap(page, 0, PROT_READ, kAnonymous | MAP_FIXED, -1, 0), EINVAL);
  CHECK_FAILS(mmap(page, -kPage, PROT_READ, kAnonymous | MAP_FIXED, -1, 0), ENOMEM);
  CHECK_FAILS(mmap(page, kPage, PROT_READ, MAP_PRIVATE | MAP_FIXED, -1, 0), EBADF);
  CHECK_FAILS(mmap(page, kPage, PROT_READ, MAP_SHARED_VALIDATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);

  const int segment = shmget(IPC_PRIVATE, kPage, 0600);
  CHECK(segment >= 0 && shmat(segment, NULL, 0) != (void*)-1);
  CHECK_OK(shmctl(segment, IPC_RMID, NULL));
  CHECK_FAILS(shmat(segment, page, 0), EINVAL);
  CHECK_FAILS(shmat(segment, page + 1, SHM_REMAP), EINVAL);
  CHECK_FAILS(shmdt(page), EINVAL);
}

static void misuse_mremap(char* page) {
  char* other = map_private(kPage);
  CHECK_FAILS(mremap(page + 1, kPage, kPage, 0), EINVAL);
  CHECK_FAILS(mremap(page, kPage, 0, 0), EINVAL);
  CHECK_FAILS(mremap(page, kPage, kPage, 0x100), EINVAL);
  CHECK_FAILS(mremap(page, 0, kPage, MREMAP_MAYMOVE), EINVAL);
  CHECK_FAILS(mremap(page, kPage, kPage, MREMAP_FIXED, other), EINVAL);
  CHECK_FAILS(mremap(page, kPage, kPage, kMoveTo, other + 1), EINVAL);
  CHECK_FAILS(mremap(other, kPage, kPage, kMoveTo, page + 1), EINVAL);
  CHECK_FAILS(mremap(page, kPage, 2 * kPage, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL), EINVAL);
  CHECK_OK(munmap(other, kPage));
  CHECK_FAILS(mremap(other, kPage, kPage, kMoveTo, page), EFAULT);
}

static void misuse_other_calls(char* page) {
  CHECK_FAILS(mprotect(page + 1, kPage, PROT_NONE), EINVAL);
  CHECK_FAILS(mprotect(page, kPage, 0x1000), EINVAL);
  CHECK_FAILS(mprotect(page, kPage, PROT_NONE | PROT_GROWSDOWN), EINVAL);
  CHECK_FAILS(mprotect(page, -kPage, PROT_NONE), ENOMEM);
  CHECK_FAILS(madvise(page + 1, kPage, MADV_DONTNEED), EINVAL);
  CHECK_FAILS(madvise(page, -kPage, MADV_DONTNEED), EINVAL);
  CHECK_FAILS(madvise(page, kPage, 9999), EINVAL);
  CHECK_FAILS(madvise(page, kPage, MADV_REMOVE), EINVAL);
  CHECK_FAILS(syscall(SYS_mlock2, page, kPage, 0x100), EINVAL);
  CHECK_FAILS(msync(page + 1, kPage, MS_SYNC), EINVAL);
  CHECK_FAILS(syscall(SYS_futex, page + 1, FUTEX_WAKE, 1, NULL, NULL, 0), EINVAL);
  CHECK_FAILS(syscall(SYS_futex, page, FUTEX_WAIT_BITSET, 1, NULL, NULL, 0), EINVAL);
  CHECK_FAILS(syscall(SYS_futex, page, 99, 1, NULL, NULL, 0), ENOSYS);
  CHECK(syscall(SYS_io_uring_enter, -1, 1, 0, 0, NULL, 0) == -1);
  CHECK(syscall(SYS_io_uring_register, STDOUT_FILENO, 0, page, 1) == -1);
  CHECK(syscall(SYS_io_submit, 0, 1, page) == -1);
  CHECK(remap_file_pages(page, kPage, 0, 0, 0) == -1);
}

static void* misuse(void* page) {
  memset(page, 1, kPage);
  misuse_mapping_calls(page);
  misuse_mremap(page);
  misuse_other_calls(page);
  CHECK(all_bytes_are(page, kPage, 1) && can_write(page));
  return NULL;
}

int main(void) {
  run_in_thread(misuse, map_private(kPage));
  run_in_thread(misuse, aligned_alloc(kPage, kPage));
  CHECK_FAILS(munmap(NULL, -1), EINVAL);
}
