// The tests fork and kill, and so does what they test. This keeps a stray signal or process from reaching the
// rest of the machine.
#pragma once

#include <functional>

namespace nvtest {

// Runs `body` in a PID namespace of its own, under an init that reaps orphans, and returns its exit status.
// Where namespaces are denied it uses a subreaper and a session instead, and calls `on_fallback` first.
// Either way no process outlives the call, nor the caller. Call it before any thread exists.
int run_contained(const std::function<int()>& body, const std::function<void()>& on_fallback);

}  // namespace nvtest
