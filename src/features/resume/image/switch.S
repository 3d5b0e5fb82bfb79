// The code that outlives the address space. It is copied elsewhere, and so refers to nothing.
#include <sys/syscall.h>

  .section .rodata
  .globl nv_switch_begin, nv_switch_end
  .hidden nv_switch_begin, nv_switch_end

// void (const Step* steps, size_t count, void (*entry)(Handover&), Handover& handover, Address stack)
nv_switch_begin:
  mov %rdi, %rbx
  mov %rsi, %rbp
  mov %rdx, %r12
  mov %rcx, %r13
  mov %r8, %rsp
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
  mov $nv_switch_end - 3f, %edx
  syscall
  mov $SYS_exit_group, %eax
  mov $1, %edi
  syscall
3:
  .ascii "nvthreads: cannot map the job's memory (see ulimit -v and vm.max_map_count)\n"
nv_switch_end:

  .section .note.GNU-stack, "", @progbits
