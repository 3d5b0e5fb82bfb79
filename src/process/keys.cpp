#include "process/keys.h"

#include <atomic>
#include <bit>
#include <utility>

#include "arch/cpu.h"
#include "os/state.h"
#include "os/syscall.h"

namespace nv::process {
namespace {

// Two bits for each key, as the register has them. The program may have taken keys before the runtime woke.
struct OwnKeys {
  uint32_t owned;
  uint32_t spare;
  uint32_t denied;

  uint32_t corrected(uint32_t rights) const { return (rights & ~owned) | denied; }
};
NV_THREAD_STATE(OwnKeys, own_keys, /*fork=*/os::kKept, /*resume=*/os::kKept);
// Another CPU may save them in another place.
NV_SHARED_STATE(std::atomic<uint32_t>, rights_location, /*fork=*/os::kKept, /*resume=*/os::kReset);

constexpr uint32_t bits_of(ProtectionKey key) { return 3U << 2 * key; }

}  // namespace

ProtectionKey take_key() {
  if (own_keys.spare != 0) {
    const ProtectionKey key = std::countr_zero(own_keys.spare) / 2;
    own_keys.spare &= ~bits_of(key);
    return key;
  }
  const long key = arch::has_protection_keys() ? os::sys(SYS_pkey_alloc, 0, 0) : -ENOSYS;
  if (os::failed(key)) return kNoProtectionKey;
  own_keys.owned |= bits_of(key);
  set_key_locked(key, true);
  return static_cast<ProtectionKey>(key);
}

void give_key(ProtectionKey key) {
  if (key == kNoProtectionKey) return;
  set_key_locked(key, true);
  own_keys.spare |= bits_of(key);
}

void set_key_rights(ProtectionKey key, KeyRights rights) {
  if (key == kNoProtectionKey) return;
  own_keys.denied = (own_keys.denied & ~bits_of(key)) | static_cast<uint32_t>(rights) << 2 * key;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void set_key_locked(ProtectionKey key, bool locked) {
  set_key_rights(key, locked ? KeyRights::kNone : KeyRights::kAll);
  apply_keys();
}

void open_every_key() {
  if (arch::has_protection_keys()) arch::write_key_rights(0);
}

void apply_keys() {
  if (own_keys.owned == 0) return;
  const uint32_t rights = arch::read_key_rights();
  if (rights != own_keys.corrected(rights)) arch::write_key_rights(own_keys.corrected(rights));
}

bool apply_keys(ucontext_t& context) {
  if (own_keys.owned == 0) return false;
  if (rights_location == 0) rights_location = arch::locate_key_rights();
  uint32_t* rights = arch::saved_key_rights(context, rights_location);
  if (rights == nullptr) return false;
  const uint32_t before = std::exchange(*rights, own_keys.corrected(*rights));
  return *rights != before;
}

}  // namespace nv::process
