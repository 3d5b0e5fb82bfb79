#include "process/keys.h"

#include <cpuid.h>

#include <atomic>
#include <bit>

#include "os/cpu.h"
#include "os/range.h"
#include "os/state.h"
#include "os/syscall.h"

namespace nv::process {
namespace {

// Two bits for each key, as the register has them. The program may have taken keys before the runtime woke.
NV_PER_THREAD uint32_t owned = 0;
NV_PER_THREAD uint32_t spare = 0;
NV_PER_THREAD uint32_t denied = 0;

constexpr uint32_t bits_of(ProtectionKey key) { return 3U << 2 * key; }
uint32_t corrected(uint32_t rights) { return (rights & ~owned) | denied; }

void write_rights(uint32_t rights) { asm volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory"); }

constexpr int kRightsComponent = 9;

size_t offset_in_frame() {
  static constinit std::atomic<unsigned> known{0};
  unsigned offset = known;
  if (unsigned ignored = 0; offset == 0)
    __cpuid_count(0xd, kRightsComponent, ignored, offset, ignored, ignored);
  return known = offset;
}

}  // namespace

ProtectionKey take_key() {
  if (spare != 0) {
    const ProtectionKey key = std::countr_zero(spare) / 2;
    spare &= ~bits_of(key);
    return key;
  }
  const long key = os::has_protection_keys() ? os::sys(SYS_pkey_alloc, 0, 0) : -ENOSYS;
  if (os::failed(key)) return kNoProtectionKey;
  owned |= bits_of(key);
  set_key_locked(key, true);
  return static_cast<ProtectionKey>(key);
}

void give_key(ProtectionKey key) {
  if (key == kNoProtectionKey) return;
  set_key_locked(key, true);
  spare |= bits_of(key);
}

void set_key_rights(ProtectionKey key, KeyRights rights) {
  if (key == kNoProtectionKey) return;
  denied = (denied & ~bits_of(key)) | static_cast<uint32_t>(rights) << 2 * key;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void set_key_locked(ProtectionKey key, bool locked) {
  set_key_rights(key, locked ? KeyRights::kNone : KeyRights::kAll);
  apply_keys();
}

void open_every_key() {
  if (os::has_protection_keys()) write_rights(0);
}

void apply_keys() {
  if (owned == 0) return;
  uint32_t rights = 0;
  asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
  if (rights != corrected(rights)) write_rights(corrected(rights));
}

bool apply_keys(ucontext_t& context) {
  constexpr size_t kHeaderOffset = 512;
  const Address state = address_of(context.uc_mcontext.fpregs);
  if (owned == 0 || state == 0) return false;
  uint64_t& components = *at<uint64_t>(state + kHeaderOffset);
  uint32_t& rights = *at<uint32_t>(state + offset_in_frame());
  const uint32_t before = (components >> kRightsComponent & 1) != 0 ? rights : 0;
  components |= 1 << kRightsComponent;
  rights = corrected(before);
  return rights != before;
}

}  // namespace nv::process
