// Offsets and values that entry.S shares with arch/gate.h. gate.cpp checks them.
#pragma once

#define NV_SELF_ATTENTION 0
#define NV_SELF_IN_GATE 1
#define NV_SELF_BYPASS 2
#define NV_SELF_HAS_XSAVE 3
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
