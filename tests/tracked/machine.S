/* run_form(), which touches neither the form's stack nor its flags on the way in and out. */
#include "machine.h"

	.macro	each_register action
	.set	offset, 0
	.irp	name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	\action	\name
	.set	offset, offset + 8
	.endr
	.endm

	.macro	load name
	mov	machine_before + offset(%rip), %\name
	.endm

	.macro	save name
	mov	%\name, machine_after + offset(%rip)
	.endm

	.macro	extended_state machine, modern, legacy
	mov	machine_before + MACHINE_COMPONENTS(%rip), %eax
	xor	%edx, %edx
	test	%eax, %eax
	jz	1f
	\modern	\machine + MACHINE_EXTENDED(%rip)
	jmp	2f
1:	\legacy	\machine + MACHINE_EXTENDED(%rip)
2:
	.endm

	.text
	.globl	run_form, form_done
run_form:
	.irp	name, rbx, rbp, r12, r13, r14, r15
	push	%\name
	.endr
	mov	%rsp, own_stack(%rip)
	mov	%rdi, entry(%rip)
	stmxcsr	own_mxcsr(%rip)
	extended_state machine_before, xrstor64, fxrstor64
	pushq	machine_before + MACHINE_FLAGS(%rip)
	popfq
	each_register load
	jmp	*entry(%rip)

form_done:
	each_register save
	mov	own_stack(%rip), %rsp
	pushfq
	popq	machine_after + MACHINE_FLAGS(%rip)
	cld
	extended_state machine_after, xsave64, fxsave64
	fninit
	ldmxcsr	own_mxcsr(%rip)
	.irp	name, r15, r14, r13, r12, rbp, rbx
	pop	%\name
	.endr
	ret

	.lcomm	own_stack, 8
	.lcomm	entry, 8
	.lcomm	own_mxcsr, 4

	.section .note.GNU-stack, "", @progbits
