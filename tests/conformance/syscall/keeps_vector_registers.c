// A hot system-call site, in glibc or in the program, leaves the vector registers alone.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kRegisters = 16, kWidest = 32 };

// Each loads the registers from (%rbx), calls *%rax, and stores them back. The arguments are already in
// place.
#define AROUND_CALL(move, prefix)                                                       \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" move " 32*\\n(%%rbx), %%" prefix     \
  "\\n\n.endr\n"                                                                        \
  "mov %%rsp, %%r12; sub $128, %%rsp; and $-16, %%rsp; call *%%rax; mov %%r12, %%rsp\n" \
  ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" move " %%" prefix "\\n, 32*\\n(%%rbx)\n.endr\n"
#define OPERANDS                                      \
  "+a"(result), "+D"(number), "+S"(fd), "+d"(buffer), \
      "+c"(size)                                      \
      : "b"(image)                                    \
      : "r8",                                         \
        "r9",                                         \
        "r10",                                        \
        "r11",                                        \
        "r12",                                        \
        "xmm0",                                       \
        "xmm1",                                       \
        "xmm2",                                       \
        "xmm3",                                       \
        "xmm4",                                       \
        "xmm5",                                       \
        "xmm6",                                       \
        "xmm7",                                       \
        "xmm8",                                       \
        "xmm9",                                       \
        "xmm10",                                      \
        "xmm11",                                      \
        "xmm12",                                      \
        "xmm13",                                      \
        "xmm14",                                      \
        "xmm15",                                      \
        "cc",                                         \
        "memory"

// The same interface as glibc's syscall().
long own_site(long number, ...);
__asm__(
    ".text\nown_site:\n"
    "mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"
    "syscall; cmp $-4096, %rax; ret");

static void check_call(void* site, long number, long fd, void* buffer, long size) {
  unsigned char image[kRegisters * kWidest];
  for (size_t i = 0; i < sizeof image; i++) image[i] = (unsigned char)(i % 251);
  long result = (long)site;
  if (__builtin_cpu_supports("avx")) {
    __asm__ volatile(AROUND_CALL("vmovdqu", "ymm") : OPERANDS);
  } else {
    __asm__ volatile(AROUND_CALL("movdqu", "xmm") : OPERANDS);
  }
  CHECK(result > 0);
  for (size_t i = 0; i < sizeof image; i++) CHECK_EQ(image[i], i % 251);
}

static void* worker(void* site) {
  int fd = open("/dev/zero", O_RDWR);
  char* block = allocate(kHotCalls * 1024UL);
  for (size_t i = 0; i < kHotCalls; i++) {
    check_call(site, SYS_getpid, 0, NULL, 0);
    check_call(site, SYS_read, fd, block + i * 1024, 64);
    block[i] = 1;
    check_call(site, SYS_write, fd, block, 64);
  }
  return NULL;
}

int main(void) {
  // Asked of glibc itself, since a wrapper in between could use the registers by right.
  void* glibc_site = dlsym(dlopen("libc.so.6", RTLD_NOW), "syscall");
  CHECK(glibc_site != NULL);
  run_in_thread(worker, glibc_site);
  run_in_thread(worker, (void*)own_site);
}
