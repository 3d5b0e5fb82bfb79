#include "commit/shield.h"

#include <sys/mman.h>

#include "commit/state.h"

namespace nv::commit {

NV_PER_THREAD process::ProtectionKey shield_key = process::kNoProtectionKey;

void shield(ByteRange range) {
  if (shield_key == process::kNoProtectionKey && options.settings->keys) shield_key = process::take_key();
  if (shield_key == process::kNoProtectionKey) return;
  raise_shield();
  os::sys(SYS_pkey_mprotect, range.begin, range.size(), PROT_READ | PROT_WRITE, shield_key);
}

}  // namespace nv::commit
