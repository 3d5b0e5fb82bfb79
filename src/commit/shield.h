// Keeping the program's stray stores out of the log and the working copy, which its threads have mapped.
//
// They lie at random addresses. Where the CPU has protection keys, they are also read-only outside the few
// instructions that write them. The image is never mapped.
#pragma once

#include "os/range.h"
#include "process/keys.h"
#include "process/per_thread.h"

namespace nv::commit {

// For each thread. A new one inherits its creator's, with the mappings.
NV_EXTERN process::ProtectionKey shield_key;

// For a range that has just been mapped readable and writable.
void shield(ByteRange range);

inline void lower_shield() { process::set_key_rights(shield_key, process::KeyRights::kAll); }
inline void raise_shield() { process::set_key_rights(shield_key, process::KeyRights::kRead); }

}  // namespace nv::commit
