// A thread's registers: in the context of a signal, in the frame of a handler, and on their way to another
// thread.
#pragma once

#include <csignal>

#include "arch/native.h"

namespace nv::arch {

Address program_counter(const ucontext_t& context);
void set_program_counter(ucontext_t& context, Address address);
Address stack_pointer(const ucontext_t& context);
void set_stack_pointer(ucontext_t& context, Address address);

// Of the system call that has trapped. Its number and its result share a register.
long call_number(const ucontext_t& context);
std::array<long, 6> call_arguments(const ucontext_t& context);
void set_call_result(ucontext_t& context, long result);

// What the CPU says about a page fault.
bool is_write_fault(const ucontext_t& context);
bool is_fetch_fault(const ucontext_t& context);

// If the fault is that of a call whose target could not even be fetched, and so has no frame yet: returns
// from that call.
bool return_from_bad_call(ucontext_t& context);
// A context from which to unwind, at the call that made the function whose frame pointer this is.
ucontext_t context_of_caller(const void* frame);
// The same from the caller's stack pointer, if the function that it has called keeps a frame pointer.
ucontext_t context_with_stack(Address caller_stack);

// What a signal's frame holds besides the registers.
struct SignalSettings {
  uint64_t mask;
  stack_t alternate_stack;
};

// Saves the context in a frame as the kernel would, and points it at the handler. The frame lies below `top`.
// Fails if it would reach `floor`, or cannot be written.
bool enter_handler(ucontext_t& context, Address handler, Address restorer, const siginfo_t& info,
                   const SignalSettings& settings, Address top, Address floor);
// For the context of a sigreturn that has trapped: puts back what the frame holds. Fails if it cannot be
// read.
bool leave_handler(ucontext_t& context, SignalSettings& settings);

// All that one thread needs in order to return from another's system call.
void copy_registers(const ucontext_t& context, CopiedRegisters& copy);
void load_registers(const CopiedRegisters& copy, ucontext_t& context);
void set_thread_pointer(Address pointer);

// Those of the calling thread that neither the gate nor a function call keeps on a stack. The first step of
// bringing them back sets the thread pointer, and the second must be the last before nv_return_again().
void save_hidden_registers(HiddenRegisters& saved);
void restore_bases(const HiddenRegisters& saved);
void restore_float_state(const HiddenRegisters& saved);
// Whether this system call asks for registers that signal frames do not have otherwise.
bool asks_for_more_registers(long number, int operation);

}  // namespace nv::arch
