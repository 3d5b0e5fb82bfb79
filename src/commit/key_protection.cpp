#include "commit/key_protection.h"

#include <sys/mman.h>

#include "commit/state.h"
#include "process/keys.h"

namespace nv::commit {
namespace {

using process::KeyRights;

NV_PER_THREAD process::ProtectionKey copy_key = process::kNoProtectionKey;
NV_PER_THREAD process::ProtectionKey log_key = process::kNoProtectionKey;

void shield(ByteRange range, process::ProtectionKey& key) {
  if (key == process::kNoProtectionKey && options.settings->keys) key = process::take_key();
  if (key == process::kNoProtectionKey) return;
  close_protection_key();
  os::sys(SYS_pkey_mprotect, range.begin, range.size(), PROT_READ | PROT_WRITE, key);
}

void set_rights(KeyRights copy, KeyRights log) {
  process::set_key_rights(copy_key, copy);
  process::set_key_rights(log_key, log);
  process::apply_keys();
}

}  // namespace

void key_protect_working_copy(ByteRange range) { shield(range, copy_key); }
void key_protect_log(ByteRange range) { shield(range, log_key); }

void open_protection_key() { set_rights(KeyRights::kAll, KeyRights::kAll); }
void close_protection_key() { set_rights(KeyRights::kRead, KeyRights::kNone); }

}  // namespace nv::commit
