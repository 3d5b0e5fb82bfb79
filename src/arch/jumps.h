// Transfers of control that C++ cannot express.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

#include "arch/native.h"

namespace nv::arch {

#pragma GCC visibility push(hidden)
extern "C" {
void nv_call_on_stack(void (*function)(void*), void* argument, Address top);
// The child calls the function on the new stack, and must not return.
long nv_clone(long flags, Address top, void* parent_tid, void (*function)(void*), void* argument);
// Returns false. With the stack from that address up as it was, nv_return_again() makes it return true.
bool nv_call_to_return_twice(void (*function)(Address stack));
[[noreturn]] void nv_return_again(Address stack);
// Loads all of the context, as sigreturn does.
[[noreturn]] void nv_resume(ucontext_t* context);
// Where a signal handler returns to.
extern const char nv_restorer[];

// Returns false if the handler of a fault calls fail_copy().
bool nv_copy(void* to, const void* from, size_t size);
}
#pragma GCC visibility pop

bool is_copying(const ucontext_t& context);
void fail_copy(ucontext_t& context);

// Code that outlives the address space, since it refers to nothing. It makes the calls, and then calls
// entry(argument) on that stack. If a call fails, it prints the message that follows its code, and exits.
struct SystemCall {
  long number;
  long arguments[6];
};
using CallRunner = void (*)(const SystemCall* calls, size_t count, Address entry, Address argument,
                            Address stack, size_t message_size);
// Copies it and the message to a page, which must then be made executable.
CallRunner copy_call_runner(Address page, std::string_view message);

// For NV_LAZY_FUNCTION, which jumps to the target with all arguments as they were. While that is null, it
// asks `resolve` for one each time.
struct LazyFunction {
  std::atomic<void*> target;
  void* (*resolve)(LazyFunction& self);
};

}  // namespace nv::arch
