// Keeping the program's stray accesses out of the log and the working copy, which its threads have mapped.
//
// They lie at random addresses. Where the CPU has protection keys, the working copy is also read-only, and
// the log out of reach, outside the few instructions that write them. The image is never mapped.
// Where the program's own stores go to the working copy, only its address keeps strays out.
#pragma once

#include "os/range.h"
#include "os/state.h"
#include "process/keys.h"

namespace nv::commit {

// For ranges that have just been mapped readable and writable. A new thread inherits the keys with the
// mappings.
void key_protect_working_copy(ByteRange range);
void key_protect_log(ByteRange range);

struct StoreKeys {
  process::ProtectionKey copy = process::kNoProtectionKey;
  process::ProtectionKey log = process::kNoProtectionKey;

  bool any() const { return (copy | log) != process::kNoProtectionKey; }
  void set_rights(process::KeyRights to_copy, process::KeyRights to_log) const;
};
NV_EXTERN StoreKeys store_keys;  // For each thread.

inline void open_protection_key() {
  if (store_keys.any()) store_keys.set_rights(process::KeyRights::kAll, process::KeyRights::kAll);
}
inline void close_protection_key() {
  if (store_keys.any()) store_keys.set_rights(process::KeyRights::kRead, process::KeyRights::kNone);
}

}  // namespace nv::commit
