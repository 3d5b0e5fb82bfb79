// Offsets and values that the assembly shares with C++, which checks them.
#pragma once

#define NV_SELF_ATTENTION 0
#define NV_SELF_IN_GATE 1
#define NV_SELF_BYPASS 2
#define NV_SELF_HAS_XSAVE 3
#define NV_SELF_BUSY 4
#define NV_SELF_GATE_STACK 8

#define NV_FRAME_NUMBER 0
#define NV_FRAME_ARGUMENTS 8
#define NV_FRAME_RESULT 56
#define NV_FRAME_STACK 64
#define NV_FRAME_STUB 72

#define NV_STUB_TAIL 18
#define NV_STUB_RESUME 40
#define NV_STUB_OPERAND 48
#define NV_STUB_FORM 52

#define NV_FORM_COMPARE_32 2

#define NV_FAST_DONE 0
#define NV_FAST_TRAP 1
#define NV_RESTART_ALWAYS (-513)

// The frame of a store's stub, which lies below the red zone.
#define NV_STORE_RAX 0
#define NV_STORE_RDI 8
#define NV_STORE_FLAGS 16
#define NV_STORE_RSI 24
#define NV_STORE_RDX 32
#define NV_STORE_DONE 40
#define NV_STORE_BIAS 48
#define NV_STORE_UNREAD 56
#define NV_STORE_FRAME 192

#define NV_SHAPE_SIZE 0x7f
#define NV_SHAPE_IS_STRING 0x800
#define NV_SHAPE_COPIES_STRING 0x1000
#define NV_SHAPE_HAS_BIT_NUMBER 0x2000

// Addresses, shifted right by 42: all of the runtime's zones, and that of its stacks.
#define NV_FIRST_ZONE 12
#define NV_ZONE_COUNT 9
#define NV_STACK_ZONE 14
