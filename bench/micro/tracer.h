// Counts how often the worker enters the kernel. It uses ptrace, so it takes nothing on the library's word.
#pragma once

#include "subject.h"

namespace bench {

struct KernelEntries {
  long system_calls = 0;  // Those that the kernel carried out.
  long sigsegv = 0;
  long sigsys = 0;  // System calls that trapped into the gate.
};

// Of the measured thread alone, and of the measured loop alone.
KernelEntries count_kernel_entries(const Subject& subject, Side side, const std::string& operation,
                                   long count);

}  // namespace bench
