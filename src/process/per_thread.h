// Once the runtime is awake, this library's globals are shared by all threads, like any other library's.
// A global marked NV_PER_THREAD stays in each thread's own process, and a new thread starts with a copy of
// its creator's. Unlike TLS, it needs no thread pointer, so the gate and the fault handler can always reach
// it.
#pragma once

#define NV_PER_THREAD [[gnu::section("nv_per_thread")]] constinit

// On a declaration: the variable is this library's own, so reaching it takes one instruction.
#define NV_EXTERN [[gnu::visibility("hidden")]] extern
