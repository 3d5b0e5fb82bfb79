/* The functions of sites.h. */
#include <sys/syscall.h>

	.macro	function name
	.globl	\name
	.type	\name, @function
	.balign	16
\name:
	.cfi_startproc
	.endm

	.macro	end name
	.cfi_endproc
	.size	\name, . - \name
	.endm

	.macro	label name
	.globl	\name
\name:
	.endm

	.text
	function store_long
	mov	$1, %eax
	label	long_site
	{disp32} mov %rsi, (%rdi)
	ret
	end	store_long

	function store_short
	xor	%eax, %eax
	label	short_site
	mov	%esi, (%rdi)
	nop
	label	short_site_addition
	add	$1, %al
	ret
	end	store_short

	function store_pair
	{disp8} mov %rdx, (%rdi)
	label	second_of_pair
	{disp32} mov %rdx, (%rsi)
	ret
	end	store_pair

	function step_through_store
	pushfq
	.cfi_adjust_cfa_offset 8
	pushfq
	.cfi_adjust_cfa_offset 8
	orl	$0x100, (%rsp)
	popfq
	.cfi_adjust_cfa_offset -8
	call	store_long
	popfq
	.cfi_adjust_cfa_offset -8
	ret
	end	step_through_store

	function store_x87_badly
	fld1
	fldz
	fdivrp
	label	x87_site
	{disp32} fstpl (%rdi)
	ret
	end	store_x87_badly

	function store_around_call
	mov	%rsi, (%rdi)
	mov	$SYS_getppid, %eax
	syscall
	mov	%eax, 8(%rdi)
	mov	$SYS_getppid, %eax
	mov	%esi, 16(%rdi)
	syscall
	mov	%al, 24(%rdi)
	ret
	end	store_around_call

	function store_through_gs
	mov	%rsi, %gs:(%rdi)
	mov	$1, %eax
	ret
	end	store_through_gs

	function count_until
	push	%rbx
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbx, 0
	xor	%eax, %eax
	.irp	name, rbx, rcx, r8, r9, r10, r11
	mov	%rsp, %\name
	.endr
	movl	$1, %fs:is_counting@tpoff
	label	counting_begins
	imul	$0x9e3779b1, %eax, %edx
	shr	$17, %edx
	clc
	{disp32} incq 8(%rdi,%rdx,8)
	label	counting_between
	lock incq (%rdi)
	label	counting_ahead
	inc	%rax
	cmpl	$0, (%rsi)
	je	counting_begins
	label	counting_ends
	movl	$0, %fs:is_counting@tpoff
	pop	%rbx
	.cfi_adjust_cfa_offset -8
	.cfi_restore %rbx
	ret
	end	count_until

	function copy_string
	mov	%rdx, %rcx
	lea	(%rdi,%rdx), %r8
	lea	(%rsi,%rdx), %r9
	movl	$1, %fs:is_counting@tpoff
	label	string_site
	/* The prefixes make room for a jump. */
	.byte	0x3e, 0x3e, 0x3e
	rep movsb
	label	string_copied
	movl	$0, %fs:is_counting@tpoff
	mov	%rdi, %rax
	ret
	end	copy_string

	.section .tbss, "awT", @nobits
	.balign	4
	.type	is_counting, @object
	label	is_counting
	.zero	4

	.section .note.GNU-stack, "", @progbits
