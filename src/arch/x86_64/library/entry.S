// For arch/gate.h and arch/jumps.h: the way in from a patched site, and the few places that a signal handler must recognise.
#include <sys/syscall.h>

#include "arch/x86_64/library/layout.h"
#include "arch/x86_64/library/macros.inc"

.macro load_arguments at, base
  mov \at(\base), %rdi
  mov \at+8(\base), %rsi
  mov \at+16(\base), %rdx
  mov \at+24(\base), %r10
  mov \at+32(\base), %r8
  mov \at+40(\base), %r9
.endm

  .text

// A stub jumps here with a system call's registers, and its own address in r11. As in a real system call, only
// rax, rcx, r11 and the flags may change. Nothing is written to the program's stack.
function nv_gate_entry
  .cfi_undefined rip
  cmpb $0, nv_self+NV_SELF_BYPASS(%rip)
  jne .Ltail
  movb $1, nv_self+NV_SELF_IN_GATE(%rip)
  lea nv_gate_frame(%rip), %rcx
  mov %rsp, NV_FRAME_STACK(%rcx)
  mov nv_self+NV_SELF_GATE_STACK(%rip), %rsp
  mov %r11, NV_FRAME_STUB(%rcx)
  mov %rax, NV_FRAME_NUMBER(%rcx)
  mov %rdi, NV_FRAME_ARGUMENTS(%rcx)
  mov %rsi, NV_FRAME_ARGUMENTS+8(%rcx)
  mov %rdx, NV_FRAME_ARGUMENTS+16(%rcx)
  mov %r10, NV_FRAME_ARGUMENTS+24(%rcx)
  mov %r8, NV_FRAME_ARGUMENTS+32(%rcx)
  mov %r9, NV_FRAME_ARGUMENTS+40(%rcx)
  call nv_gate_fast
  cmp $NV_FAST_TRAP, %eax
  jb nv_gate_leaving
  ja .Lslow

  // The call needs a full context, so it goes to the stub's own syscall instruction, which traps.
  lea nv_gate_frame(%rip), %rcx
  load_arguments NV_FRAME_ARGUMENTS, %rcx
  mov NV_FRAME_NUMBER(%rcx), %rax
  mov NV_FRAME_STUB(%rcx), %r11
  mov NV_FRAME_STACK(%rcx), %rsp
  movb $0, nv_self+NV_SELF_IN_GATE(%rip)
.Ltail:
  add $NV_STUB_TAIL, %r11
  jmp *%r11

  // The top of the gate's stack is page-aligned, and above it is a page for the vector registers.
.Lslow:
  mov %eax, %edi
  cmpb $0, nv_self+NV_SELF_HAS_XSAVE(%rip)
  je .Lwithout_xsave
  mov $0xe6, %eax  // SSE, AVX and AVX-512.
  xor %edx, %edx
  xsave (%rsp)
  call nv_gate_slow
  mov $0xe6, %eax
  xor %edx, %edx
  xrstor (%rsp)
  jmp nv_gate_leaving
.Lwithout_xsave:
  fxsave (%rsp)
  call nv_gate_slow
  fxrstor (%rsp)

// From here on all state is in the frame, so a handler that interrupts this can finish it instead.
label nv_gate_leaving
  movb $0, nv_self+NV_SELF_IN_GATE(%rip)
  cmpb $0, nv_self+NV_SELF_ATTENTION(%rip)
  jne 2f
  lea nv_gate_frame(%rip), %rcx
  load_arguments NV_FRAME_ARGUMENTS, %rcx
  mov NV_FRAME_RESULT(%rcx), %rax
  mov NV_FRAME_STUB(%rcx), %r11
  mov NV_FRAME_STACK(%rcx), %rsp
  mov NV_STUB_RESUME(%r11), %rcx
  cmpb $NV_FORM_COMPARE_32, NV_STUB_FORM(%r11)
  movslq NV_STUB_OPERAND(%r11), %r11
  je 1f
  cmp %r11, %rax
  jmp *%rcx
1:
  cmp %r11d, %eax
  jmp *%rcx
2:
  hlt
label nv_gate_end
end nv_gate_entry

// long nv_interruptible(long number, const long arguments[6])
// A handler that finds the thread before the end of the window sends it there with a restart code. The kernel
// leaves the return address in rcx, which tells a call that it means to restart from one that never began.
function nv_interruptible
  mov %rdi, %rax
  mov %rsi, %r11
  load_arguments 0, %r11
  xor %ecx, %ecx
label nv_interruptible_window
  cmpb $0, nv_self+NV_SELF_ATTENTION(%rip)
  jne 1f
  syscall
label nv_interruptible_return
  ret
1:
  mov $NV_RESTART_ALWAYS, %rax
  ret
end nv_interruptible

// bool nv_copy(void* to, const void* from, size_t size)
function nv_copy
  mov %rdx, %rcx
label nv_copy_access
  rep movsb
  mov $1, %eax
  ret
label nv_copy_failed
  xor %eax, %eax
  ret
end nv_copy

function nv_attend
  hlt
  ret
end nv_attend

// void nv_call_on_stack(void (*function)(void*), void* argument, Address top)
function nv_call_on_stack
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register rbp
  mov %rdx, %rsp
  mov %rdi, %rax
  mov %rsi, %rdi
  call *%rax
  leave
  .cfi_def_cfa rsp, 8
  ret
end nv_call_on_stack

// long nv_clone(long flags, Address top, int* parent_tid, void (*function)(void*), void* argument)
// The child calls the function on the new stack, and must not return.
function nv_clone
  mov %rcx, %r9
  mov $SYS_clone, %eax
  syscall
  test %rax, %rax
  jz 1f
  ret
1:
  .cfi_undefined rip
  mov %r8, %rdi
  call *%r9
  ud2
end nv_clone

// bool nv_call_to_return_twice(void (*function)(Address stack))
// Returns false. With the stack from that address up as it was, nv_return_again makes it return true.
function nv_call_to_return_twice
  .cfi_undefined rip
  .irp register, rbx, rbp, r12, r13, r14, r15, rax
  push %\register
  .endr
  mov %rdi, %rax
  mov %rsp, %rdi
  call *%rax
  xor %eax, %eax
  jmp 1f
// void nv_return_again(Address stack)
label nv_return_again
  mov %rdi, %rsp
  mov $1, %eax
1:
  .irp register, rcx, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
  ret
end nv_call_to_return_twice

// void nv_resume(ucontext_t* context)
function nv_resume
  mov %rdi, %rsp
  jmp nv_restorer
end nv_resume

.macro move_arguments there
  .set offset, 0
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10
    .if \there
      mov %\register, offset(%rsp)
    .else
      mov offset(%rsp), %\register
    .endif
    .set offset, offset + 8
  .endr
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
    .if \there
      movups %xmm\number, 64 + 16 * \number(%rsp)
    .else
      movups 64 + 16 * \number(%rsp), %xmm\number
    .endif
  .endr
.endm

// NV_LAZY_FUNCTION jumps here, with its LazyFunction in r11.
function nv_jump_lazily
  cmpq $0, (%r11)
  je 1f
  jmp *(%r11)
1:
  sub $200, %rsp
  .cfi_adjust_cfa_offset 200
  move_arguments 1
  mov %r11, %rdi
  call *8(%r11)
  mov %rax, %r11
  move_arguments 0
  add $200, %rsp
  .cfi_adjust_cfa_offset -200
  jmp *%r11
end nv_jump_lazily

// Debuggers know a signal frame by exactly these bytes.
  nop
label nv_restorer
  movq $SYS_rt_sigreturn, %rax
  syscall
  nop

  .section .note.GNU-stack, "", @progbits
