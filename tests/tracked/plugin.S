/* A library that is built twice. Its functions are store_functions, of which the first writes at word + OFFSET. */
	.text
	.globl	plugin_store
	.type	plugin_store, @function
plugin_store:
	{disp32} mov %rsi, OFFSET(%rdi)
	mov	$1, %eax
	ret
	.size	plugin_store, . - plugin_store

/* A store of two bytes, whose patch can only lead to 1 GiB below it. */
	.globl	plugin_store_short
	.type	plugin_store_short, @function
plugin_store_short:
	mov	%esi, (%rdi)
	nop
	xor	%eax, %eax
	inc	%eax
	ret

	.section .note.GNU-stack, "", @progbits
