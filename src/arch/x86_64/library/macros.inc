// For the assembly files.

.macro label name
  .globl \name
  .hidden \name
\name:
.endm

.macro function name
  .p2align 4
  .type \name, @function
  label \name
  .cfi_startproc
.endm

.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm
