/* The forms of store. Each starts with random registers and flags, the direction flag included, except that
 * its base and index lead to the target. It may write up to 6 KiB to either side of that. */
#include "machine.h"

	.set	number, 0
	.irp	name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, none
	.set	.Lnumber_\name, number
	.set	number, number + 1
	.endr

/* The symbols `needs`, `reads` and `plain` hold for all the forms that follow. */
	.macro	form text, before="", base=rdi, index=none, scale=1, at=0, align=1, fs=0
	.text
	.balign	64
.Lentry\@:
	\before
.Lsite\@:
	\text
.Lend\@:
	jmp	form_done
	.section .rodata
.Ltext\@:
	.asciz	"\text"
	.data
	.quad	.Ltext\@, .Lentry\@, .Lsite\@
	.long	\at
	.byte	.Lnumber_\base, .Lnumber_\index, \scale, \align, needs, \fs, reads
	.byte	plain && !\fs && .Lnumber_\base != .Lnumber_rsp && .Lend\@ - .Lsite\@ >= 5
	.balign	8
	.endm

	.macro	group needed, reading=0, is_plain=1
	.set	needs, \needed
	.set	reads, \reading
	.set	plain, \is_plain
	.endm

	.data
	.balign	8
	.globl	forms, forms_end
forms:

/* Widths and sources. */
	group	ANY
	.irp	source, al, ah, bh, ch, dh, sil, r11b, cx, r11w, eax, r11d, rax, rcx, rdx, r10, r11
	form	"mov %\source, 0x100(%rdi)", at=0x100
	.endr
	form	"movb $0x5a, 0x100(%rdi)", at=0x100
	form	"movw $0x1234, (%rdi)"
	form	"movl $0x12345678, (%rdi)"
	form	"movq $-2, (%rdi)"
	form	"movq $0x12345678, %fs:0x1000(%r8,%r9,8)", base=r8, index=r9, scale=8, at=0x1000, fs=1
	form	"mov %ds, 0x100(%rdi)", at=0x100
	form	"movnti %eax, 8(%r8)", base=r8, at=8
	form	"movnti %rax, 8(%rdi)", at=8
	.irp	condition, c, z, s, o, p, le
	form	"set\condition 0x100(%rdi)", at=0x100
	.endr

/* Each register as base, index and data, since a stub must borrow some. */
	.irp	name, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	form	"mov %\name, -0x12345(%\name)", base=\name, at=-0x12345
	form	"mov %r11, 0x100(%rsp,%\name)", base=rsp, index=\name, at=0x100
	.endr
	.irp	scale, 1, 2, 4, 8
	form	"mov %rax, -8(%rcx,%rax,\scale)", base=rcx, index=rax, scale=\scale, at=-8
	form	"mov %ecx, 8(%r11,%r10,\scale)", base=r11, index=r10, scale=\scale, at=8
	.endr
	form	"mov %ah, 0x100(%rax,%rcx)", base=rax, index=rcx, at=0x100
	form	"mov %rax, 16(,%rcx,8)", base=none, index=rcx, scale=8, at=16, align=8
	form	"mov %rax, 0x100(%rcx,%rcx)", base=rcx, index=rcx, at=0x100, align=2
	form	"mov %rax, %fs:8(%rdi)", at=8, fs=1
	form	"ds mov %rax, 8(%rdi)", at=8
	group	MOVBE
	.irp	source, ax, eax, rax
	form	"movbe %\source, 8(%rdi)", at=8
	.endr
	group	MOVDIRI
	form	"movdiri %rax, 8(%rdi)", at=8
	group	MOVDIR64B, 0, 0
	form	"movdir64b (%rsi), %rdi", before="lea source(%rip), %rsi", align=64

/* x87, whose stack is full. */
	group	ANY
	.irp	name, fsts, fstps, fstl, fstpl, fstpt, fists, fistl, fistpll, fisttpl, fbstp, fnstcw, fnstsw, stmxcsr
	form	"\name 0x100(%rdi)", at=0x100
	.endr

/* Read, modify and write. */
	group	ANY, 1
	.irp	name, add, adc, sbb, and, or, xor, xchg, xadd
	form	"\name %rax, 0x100(%rdi)", at=0x100
	.endr
	.irp	name, incb, decw, negl, notq, rclq
	form	"\name 0x100(%rdi)", at=0x100
	.endr
	form	"shlq %cl, 0x100(%rdi)", at=0x100
	form	"shld %cl, %rax, 0x100(%rdi)", at=0x100
	form	"xchg %ah, 0x100(%rdi)", at=0x100

/* Locked ones are aligned, since the kernel may punish a lock across two lines. */
	.irp	name, rax, rcx, rdx, r11
	form	"lock xadd %\name, (%\name)", base=\name, align=8
	form	"xchg %\name, 0x100(%\name)", base=\name, at=0x100, align=8
	.endr
	form	"lock addw $3, 8(%rdi)", at=8, align=2
	form	"lock orb $0x55, 8(%rdi)", at=8
	form	"lock cmpxchg %rcx, (%rdi)", align=8
	form	"lock cmpxchg %rcx, (%rdi)", before="mov (%rdi), %rax", align=8
	form	"lock cmpxchg %ch, 8(%rdi)", before="mov 8(%rdi), %al", at=8
	form	"lock cmpxchg %ecx, 8(%rax)", base=rax, at=8, align=4
	form	"lock cmpxchg8b 8(%rdi)", before="mov 8(%rdi), %eax; mov 12(%rdi), %edx", at=8, align=8
	form	"lock btcq $61, (%rdi)", align=8
	group	CX16, 1
	form	"lock cmpxchg16b (%rdi)", align=16
	form	"lock cmpxchg16b (%rdi)", before="mov (%rdi), %rax; mov 8(%rdi), %rdx", align=16

/* A bit's number in a register is signed, and leads beyond the operand. */
	group	ANY, 1
	form	"lock bts %rcx, (%rdi)", before="movswq %cx, %rcx", align=8
	form	"lock btr %eax, (%rdi)", before="cwtl", align=4
	form	"lock btc %r9d, 0x100(%rdi)", before="movswl %r9w, %r9d", at=0x100, align=4
	form	"lock btc %rdi, 0x100(%rdx)", before="movswq %di, %rdi", base=rdx, at=0x100, align=8
	form	"btc %ax, 0x100(%rdi)", at=0x100
	form	"btc %si, 0x100(%rdi)", at=0x100

/* Vectors. */
	group	ANY
	.irp	name, movups, movdqu, movss, movsd, movd, movq, movlps, movhps
	form	"\name %xmm9, 8(%rdi)", at=8
	.endr
	.irp	name, movaps, movdqa, movntps, movntdq
	form	"\name %xmm0, 0x100(%rdi)", at=0x100, align=16
	.endr
	form	"movq %mm1, 0x100(%rdi)", at=0x100
	form	"movntq %mm1, 0x100(%rdi)", at=0x100
	group	SSE4A
	form	"movntsd %xmm1, 8(%rdi)", at=8
	group	SSE41
	.irp	name, pextrb, pextrw, pextrd, pextrq, extractps
	form	"\name $1, %xmm2, (%rdi)"
	.endr
	group	AVX
	form	"vmovdqu %xmm3, 8(%rdi)", at=8
	form	"vmovdqu %ymm15, (%r11,%r12,2)", base=r11, index=r12, scale=2
	form	"vmovntdq %ymm0, 32(%rdi)", at=32, align=32
	form	"vextractf128 $1, %ymm4, (%rdi)"
	group	F16C
	form	"vcvtps2ph $0, %ymm1, (%rdi)"
	group	AVX512
	/* A one-byte displacement counts in units that depend on the instruction. */
	form	"vmovdqu64 %zmm31, 64(%rdi)", at=64
	form	"vmovdqu64 %ymm16, -32(%rdi,%rdx)", index=rdx, at=-32
	form	"vmovntdq %zmm0, 128(%rdi)", at=128, align=64
	form	"vmovss %xmm20, 4(%rdi)", at=4
	form	"vextracti32x4 $3, %zmm1, 16(%rdi)", at=16
	form	"vextracti64x4 $1, %zmm1, 32(%rdi)", at=32
	form	"kmovw %k3, 8(%rdi)", at=8
	form	"kmovq %k3, 8(%rdi)", at=8
	.irp	name, vpmovqb, vpmovsqw, vpmovusdb, vpmovwb
	form	"\name %zmm2, 32(%rdi)", at=32
	.endr
	form	"vpmovqb %xmm2, 2(%rdi)", at=2

/* Masks. */
	group	AVX512
	.irp	name, vmovdqu8, vmovdqu16, vmovdqu32, vmovdqu64, vmovups, vmovupd, vpmovqb, vpmovdw
	form	"\name %zmm17, 64(%rdi){%k1}", at=64
	form	"\name %xmm1, (%rax){%k7}", base=rax
	.endr
	.irp	name, vmovdqa32, vmovdqa64, vmovaps, vmovapd, vpmovsqd, vpmovusqw, vpmovsdb, vpmovuswb
	form	"\name %ymm3, (%rdx){%k6}", base=rdx, align=32
	.endr
	form	"vmovdqu8 %ymm16, (%rdi){%k2}"
	form	"vmovdqu8 %zmm0, (%rdi){%k2}", before="kshiftrq $62, %k2, %k2"
	form	"vmovdqu8 %zmm0, (%rdi){%k2}", before="kshiftlq $62, %k2, %k2"
	form	"vmovss %xmm0, (%rdi){%k3}"
	form	"vmovsd %xmm0, (%rdi){%k3}"
	form	"vcvtps2ph $0, %zmm1, (%rdi){%k5}"
	group	AVX512, 0, 0
	/* An extract faults even if its mask is empty, and then opens the page. */
	.irp	name, vextractf32x4, vextracti32x8, vextractf32x8, vextracti64x2, vextracti64x4, vextractf64x4
	form	"\name $1, %zmm1, (%rdi){%k4}"
	.endr
	form	"vextracti32x4 $2, %zmm1, (%rdi){%k4}"
	form	"vextractf64x2 $1, %zmm1, (%rdi){%k4}"
	form	"vpcompressd %zmm17, 64(%rdi){%k1}", at=64
	form	"vcompresspd %xmm1, (%rax){%k7}", base=rax
	form	"vpcompressq %zmm3, (%rdi)"
	form	"vpscatterdd %zmm0, (%rdi,%zmm1,4){%k1}", before="vpsrad $21, %zmm1, %zmm1"
	form	"vscatterqpd %ymm0, 8(%rdi,%ymm17,8){%k1}", before="vpsraq $54, %ymm17, %ymm17", at=8
	group	VBMI2, 0, 0
	form	"vpcompressb %zmm3, (%rdi){%k1}"
	form	"vpcompressw %ymm3, (%rdi){%k1}"
	group	ANY, 0, 0
	form	"maskmovdqu %xmm1, %xmm2"
	form	"maskmovq %mm1, %mm2"
	group	AVX, 0, 0
	form	"vmaskmovdqu %xmm1, %xmm2"
	/* These may fault whatever their mask, if the processor's maker likes. */
	form	"vmaskmovps %ymm1, %ymm10, (%rdi)"
	form	"vmaskmovpd %xmm1, %xmm2, 8(%rdi)", at=8
	group	AVX2, 0, 0
	form	"vpmaskmovd %xmm1, %xmm2, (%rdi)"
	form	"vpmaskmovq %ymm1, %ymm2, (%rdi)"

/* Strings, in either direction. */
	.irp	width, b, w, l, q
	group	ANY, 0, 0
	form	"stos\width"
	form	"movs\width", before="lea source(%rip), %rsi"
	form	"rep stos\width", before="movzbl %cl, %ecx"
	form	"rep movs\width", before="movzbl %cl, %ecx; lea source(%rip), %rsi"
	group	ANY, 1, 0
	form	"rep movs\width", before="movzbl %cl, %ecx; movsbq %al, %rsi; lea (%rdi,%rsi), %rsi"
	.endr
	form	"rep movsb", before="movzbl %cl, %ecx; lea -1(%rdi), %rsi"
	group	ANY, 0, 0
	form	"rep stosb", before="and $1, %ecx"
	form	"rep stosq", before="mov $750, %ecx"
	form	"rep movsb", before="mov $6000, %ecx; lea source(%rip), %rsi"
	form	"repne stosb", before="movzbl %cl, %ecx"

/* The stack. The signal for a fault must not be delivered on it. */
	form	"push %rax", before="mov %rdi, %rsp"
	form	"pushw $7", before="mov %rdi, %rsp"
	form	"pushq 8(%rsi)", before="mov %rdi, %rsp; lea source(%rip), %rsi"
	form	"call 1f; 1:", before="mov %rdi, %rsp"
	form	"mov %rax, -8(%rsp)", before="mov %rdi, %rsp"
	form	"mov %rsp, 0x100(%rdi)", at=0x100
	form	"popq 0x100(%rdi)", at=0x100
	form	"popq -8(%rsp,%rcx)", base=rsp, index=rcx

/* Whole states, which have gaps. */
	form	"fnstenv (%rdi)"
	form	"fnsave (%rdi)"
	form	"fxsave64 0x100(%rdi)", at=0x100, align=16
	group	XSAVE, 1, 0
	form	"xsave64 0x100(%rdi)", before="and $0xe7, %eax; xor %edx, %edx", at=0x100, align=64
	group	XSAVEC, 0, 0
	form	"xsavec64 0x100(%rdi)", before="and $0xe7, %eax; xor %edx, %edx", at=0x100, align=64

/* Instructions that are shorter than a jump, of 2, 3 and 4 bytes, with each of those that follow as a
 * branch's target. */
	group	ANY, 0, 0
	.irp	first, "mov %eax, (%rdi)", "mov %rax, (%rdi)", "mov %rax, -9(%rdi)"
	.irp	second, "mov %cl, (%rdi)", "mov %ecx, 9(%rdi)", "mov %rcx, 9(%rdi)", "inc %ecx", "cmc"
	form	"\first; 1: \second; 2: mov %dl, 20(%rdi); 3: mov %rbx, 30(%rdi)", before="jc 1f; jo 2f; js 3f"
	.endr
	form	"\first"
	form	"1: \first; lea 16(%rdi), %rdi; loop 1b", before="and $3, %ecx; inc %ecx"
	.endr

	.data
forms_end:

	.section .note.GNU-stack, "", @progbits
