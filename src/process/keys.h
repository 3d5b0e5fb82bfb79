// Protection keys, for the layers above. Each thread's process has its own.
//
// The kernel resets a thread's rights for a signal handler, and takes them from the frame afterwards. So the
// rights that count are kept here, and are put back wherever they may have been lost.
#pragma once

#include <ucontext.h>

#include <cstdint>

namespace nv::process {

using ProtectionKey = int;
// Memory with this key is always open.
constexpr ProtectionKey kNoProtectionKey = 0;

// Returns a key that is locked, or none if the CPU, the kernel or a filter has no more to give.
ProtectionKey take_key();
// Nothing may be mapped with it any more.
void give_key(ProtectionKey key);
enum class KeyRights : uint8_t { kAll = 0, kRead = 2, kNone = 3 };
// It takes effect with the next apply_keys().
void set_key_rights(ProtectionKey key, KeyRights rights);
void set_key_locked(ProtectionKey key, bool locked);
// For a background thread, which has no part in the rest.
void open_every_key();

// Before the kernel uses such memory.
void apply_keys();
// Before a signal handler returns. Returns whether the interrupted code had other rights than it should.
bool apply_keys(ucontext_t& context);

}  // namespace nv::process
