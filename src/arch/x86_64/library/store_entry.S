// For arch/stores.h: the ways from a store's stub to C++.
//
// While `busy` is not raised, the stack pointer is at the return address, so that a handler can return for them.
#include "arch/x86_64/library/layout.h"
#include "arch/x86_64/library/macros.inc"

// More than the C++ takes of the program's stack. A stack that is too short fails here, where the program can be told.
#define ROOM 640

.macro each_clobbered action
  \action rcx, 0
  \action r8, 8
  \action r9, 16
  \action r10, 24
  \action r11, 32
.endm

.macro save register, at
  mov %\register, \at(%rsp)
.endm

.macro restore register, at
  mov \at(%rsp), %\register
.endm

// The stub's stack may have any alignment.
.macro enter_runtime entered
  incl nv_self+NV_SELF_BUSY(%rip)
label \entered
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  sub $64, %rsp
  and $-16, %rsp
  each_clobbered save
.endm

.macro leave_runtime
  each_clobbered restore
  leave
  .cfi_def_cfa rsp, 8
  decl nv_self+NV_SELF_BUSY(%rip)
.endm

  .text

// Takes nv_note_store()'s first three arguments, and returns its result. Of the other registers it keeps all.
function nv_store_entry
  lea 8+NV_STORE_UNREAD(%rsp), %rax
  mov %rax, 8+NV_STORE_DONE(%rsp)
  mov %rsp, %rax
  shr $42, %rax
  cmp $NV_STACK_ZONE, %eax
  je 1f
  sub $NV_FIRST_ZONE, %eax
  cmp $NV_ZONE_COUNT, %eax
  jae 1f
  mov %rdi, %rax
  ret
1:
  mov %rax, -ROOM(%rsp)
  enter_runtime nv_store_entered
  test $NV_SHAPE_IS_STRING | NV_SHAPE_HAS_BIT_NUMBER, %esi
  jz 2f
  test $NV_SHAPE_IS_STRING, %esi
  jnz 6f
  // The number is signed and as wide as the operand. The instruction will itself add it to the answer.
  imul $-8, %esi, %ecx
  shl %cl, %rdx
  sar %cl, %rdx
  sar $3, %rdx
  mov %esi, %ecx
  and $NV_SHAPE_SIZE, %ecx
  neg %rcx
  and %rcx, %rdx
  add %rdx, %rdi
  mov %rdx, 40(%rsp)
  lea 16+NV_STORE_DONE(%rbp), %rcx
  call nv_note_store
  sub 40(%rsp), %rax
  jmp 3f
6:
  // A string that runs downwards is left to fault.
  pushf
  pop %rax
  bt $10, %eax
  mov %rdi, %rax
  jc 3f
  // So is a copy that overlaps its source, since the CPU cannot tell that from two different addresses.
  test $NV_SHAPE_COPIES_STRING, %esi
  jz 2f
  mov %esi, %ecx
  and $NV_SHAPE_SIZE, %ecx
  imul %rdx, %rcx
  mov %rdi, %r8
  sub 16+NV_STORE_RSI(%rbp), %r8
  cmp %rcx, %r8
  jb 3f
  neg %r8
  cmp %rcx, %r8
  jb 3f
2:
  lea 16+NV_STORE_DONE(%rbp), %rcx
  call nv_note_store
3:
  leave_runtime
label nv_store_leaving
  cmpb $0, nv_self+NV_SELF_ATTENTION(%rip)
  jne 4f
  ret
4:
  cmpl $0, nv_self+NV_SELF_BUSY(%rip)
  jne 5f
  cmpw $0, nv_self+NV_SELF_IN_GATE(%rip)  // And `bypass`.
  jne 5f
label nv_store_trap
  hlt
5:
  ret
end nv_store_entry

// Keeps all registers but rax and rdi. The runtime's own threads run patched code too, and must not get far.
function nv_review_entry
  mov %rsp, %rax
  shr $42, %rax
  sub $NV_FIRST_ZONE, %eax
  cmp $NV_ZONE_COUNT, %eax
  jb 1f
  cmpl $0, nv_self+NV_SELF_BUSY(%rip)
  je 2f
1:
  ret
2:
  mov %rax, -ROOM(%rsp)
  enter_runtime nv_review_entered
  save rsi, 40
  save rdx, 48
  mov 8(%rbp), %rdi
  call nv_review_store
  restore rsi, 40
  restore rdx, 48
  leave_runtime
label nv_review_leaving
  jmp nv_store_leaving
label nv_review_end
end nv_review_entry

// void nv_call_keeping_vectors(void (*function)(void*), void* argument, Address top)
function nv_call_keeping_vectors
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  pushf
  cld
  test %rdx, %rdx
  cmovnz %rdx, %rsp
  sub $2752, %rsp  // The state of SSE, AVX and AVX-512.
  and $-64, %rsp
  mov %rdi, %rcx
  mov %rsi, %rdi
  cmpb $0, nv_self+NV_SELF_HAS_XSAVE(%rip)
  je 1f
  xor %edx, %edx
  .irp word, 0, 1, 2, 3, 4, 5, 6, 7
  mov %rdx, 512+8*\word(%rsp)
  .endr
  mov $0xe6, %eax
  xsave (%rsp)
  call *%rcx
  mov $0xe6, %eax
  xor %edx, %edx
  xrstor (%rsp)
  jmp 2f
1:
  fxsave (%rsp)
  call *%rcx
  fxrstor (%rsp)
2:
  btl $10, -8(%rbp)
  jnc 3f
  std
3:
  leave
  .cfi_def_cfa rsp, 8
  ret
end nv_call_keeping_vectors

  .section .note.GNU-stack, "", @progbits
