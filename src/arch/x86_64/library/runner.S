// The CallRunner of arch/jumps.h. It is copied elsewhere, and so refers to nothing.
#include <sys/syscall.h>

  .section .rodata
  .globl nv_runner_begin, nv_runner_end
  .hidden nv_runner_begin, nv_runner_end

nv_runner_begin:
  mov %rdi, %rbx
  mov %rsi, %rbp
  mov %rdx, %r12
  mov %rcx, %r13
  mov %r8, %rsp
  mov %r9, %r14
1:
  mov (%rbx), %rax
  mov 8(%rbx), %rdi
  mov 16(%rbx), %rsi
  mov 24(%rbx), %rdx
  mov 32(%rbx), %r10
  mov 40(%rbx), %r8
  mov 48(%rbx), %r9
  syscall
  cmp $-4096, %rax
  ja 2f
  add $56, %rbx
  dec %rbp
  jnz 1b
  mov %r13, %rdi
  call *%r12
2:
  mov $SYS_write, %eax
  mov $2, %edi
  lea 3f(%rip), %rsi
  mov %r14, %rdx
  syscall
  mov $SYS_exit_group, %eax
  mov $1, %edi
  syscall
3:
nv_runner_end:

  .section .note.GNU-stack, "", @progbits
