// Each thread's three stacks in the runtime: for signal handlers, for in_runtime(), and for the gate.
//
// They lie outside the memfd, so a new thread has its own at the addresses of its creator's.
#pragma once

namespace nv::process {

// Notes them in `self`. A forked child that wakes has them already.
void map_stacks();
// For a thread that is being resumed: maps them where `self` has them.
void map_stacks_again();

}  // namespace nv::process
