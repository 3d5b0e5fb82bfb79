// Judging what the calling thread does to a domain. For the files of this folder.
#pragma once

#include "process/guard.h"

namespace nv::views {

// In an audit, each of these allows what would be denied, and has its site shared.
process::Verdict judge_fault(Address address, const ucontext_t& context);
// Whether the kernel, or a thread of the C library's, may use the range for this thread.
bool may_pass_on(ByteRange range, bool is_written);
long protect_for_program(ByteRange range, int protection);
long clear_for_program(ByteRange range);

void explain_fault(Address address, const ucontext_t& context, os::Text& line);

}  // namespace nv::views
