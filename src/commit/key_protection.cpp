#include "commit/key_protection.h"

#include <sys/mman.h>

#include "commit/state.h"
#include "process/keys.h"

namespace nv::commit {
namespace {

using process::KeyRights;

struct StoreKeys {
  process::ProtectionKey copy = process::kNoProtectionKey;
  process::ProtectionKey log = process::kNoProtectionKey;
};
NV_THREAD_STATE(StoreKeys, store_keys, /*fork=*/os::kKept, /*resume=*/os::kKept);

void key_protect(ByteRange range, process::ProtectionKey& key) {
  if (key == process::kNoProtectionKey && options.settings->keys) key = process::take_key();
  if (key == process::kNoProtectionKey) return;
  close_protection_key();
  os::sys(SYS_pkey_mprotect, range.begin, range.size(), PROT_READ | PROT_WRITE, key);
}

void set_rights(KeyRights copy, KeyRights log) {
  process::set_key_rights(store_keys.copy, copy);
  process::set_key_rights(store_keys.log, log);
  process::apply_keys();
}

}  // namespace

void key_protect_working_copy(ByteRange range) {
  if (!page_policy->writes_through_alias) key_protect(range, store_keys.copy);
}

void key_protect_log(ByteRange range) { key_protect(range, store_keys.log); }

void open_protection_key() { set_rights(KeyRights::kAll, KeyRights::kAll); }
void close_protection_key() { set_rights(KeyRights::kRead, KeyRights::kNone); }

}  // namespace nv::commit
