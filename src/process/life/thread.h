// Starting and ending one thread's process.
#pragma once

#include "process/gate/call.h"

namespace nv::process {

// clone with CLONE_THREAD.
long spawn_thread(Call& call);

// When the runtime wakes: learns what the C library has told the kernel about the main thread.
void adopt_main_thread();
// Makes a worker die with the first process. Changing credentials undoes it.
void tie_to_first_process();

// A clone without CLONE_VM would inherit the restartable-sequence area, and the kernel would write to it for two
// processes. So it is unregistered while one of these exists.
class WithoutRseq {
 public:
  WithoutRseq();
  ~WithoutRseq();
  WithoutRseq(const WithoutRseq&) = delete;
  WithoutRseq& operator=(const WithoutRseq&) = delete;
};

}  // namespace nv::process
