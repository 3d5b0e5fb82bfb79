#include "commit/key_protection.h"

#include <sys/mman.h>

#include "commit/state.h"

namespace nv::commit {

NV_THREAD_STATE(StoreKeys, store_keys, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

void key_protect(ByteRange range, process::ProtectionKey& key) {
  if (key == process::kNoProtectionKey && options.settings->keys) key = process::take_key();
  if (key == process::kNoProtectionKey) return;
  close_protection_key();
  os::sys(SYS_pkey_mprotect, range.begin, range.size(), PROT_READ | PROT_WRITE, key);
}

}  // namespace

void key_protect_working_copy(ByteRange range) {
  if (!page_policy->writes_through_alias) key_protect(range, store_keys.copy);
}

void key_protect_log(ByteRange range) { key_protect(range, store_keys.log); }

void StoreKeys::set_rights(process::KeyRights to_copy, process::KeyRights to_log) const {
  process::set_key_rights(copy, to_copy);
  process::set_key_rights(log, to_log);
  process::apply_keys();
}

}  // namespace nv::commit
