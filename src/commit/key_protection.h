// Keeping the program's stray accesses out of the log and the working copy, which its threads have mapped.
//
// They lie at random addresses. Where the CPU has protection keys, the working copy is also read-only, and
// the log out of reach, outside the few instructions that write them. The image is never mapped.
#pragma once

#include "os/range.h"

namespace nv::commit {

// For ranges that have just been mapped readable and writable. A new thread inherits the keys with the
// mappings.
void shield_working_copy(ByteRange range);
void shield_log(ByteRange range);

void lower_shield();
void raise_shield();

}  // namespace nv::commit
