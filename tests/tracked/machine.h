/* The forms of store in form_table.S, and the means to run one from a given state of the processor. */
#ifndef TESTS_TRACKED_MACHINE_H
#define TESTS_TRACKED_MACHINE_H

/* What a form needs of the processor. */
#define ANY 0
#define SSE41 1
#define SSE4A 2
#define MOVBE 3
#define CX16 4
#define AVX 5
#define AVX2 6
#define F16C 7
#define AVX512 8 /* F, VL, BW and DQ. */
#define VBMI2 9
#define XSAVE 10
#define XSAVEC 11
#define MOVDIRI 12
#define MOVDIR64B 13

#define NO_REGISTER 16
#define RED_ZONE 128

#define MACHINE_FLAGS 128
#define MACHINE_COMPONENTS 136
#define MACHINE_EXTENDED 192

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <stdint.h>

struct form {
  const char* text;
  const uint8_t* entry; /* Prepares what the store needs, and goes on to it. */
  const uint8_t* site;
  int32_t displacement;
  uint8_t base, index, scale, alignment;
  uint8_t needs;
  uint8_t is_in_fs;
  uint8_t reads;    /* What it leaves in memory depends on what was there. */
  uint8_t is_plain; /* One instruction with room for a jump, which must get patched and open no page. */
};

struct machine {
  uint64_t registers[16];
  uint64_t flags;
  uint64_t components; /* For xsave, or 0 to use fxsave. */
  _Alignas(64) uint8_t extended[3072];
};
_Static_assert(offsetof(struct machine, flags) == MACHINE_FLAGS &&
                   offsetof(struct machine, components) == MACHINE_COMPONENTS &&
                   offsetof(struct machine, extended) == MACHINE_EXTENDED,
               "machine.S has these offsets");

extern const struct form forms[], forms_end[];
extern struct machine machine_before, machine_after;

/* Loads machine_before, the stack pointer included, runs the form, and fills machine_after. */
void run_form(const uint8_t* entry);
#endif

#endif
