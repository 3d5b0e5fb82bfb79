// Vaults: persistent memories without addresses of their own, which each thread shows where it wants them.
//
// A vault is a linear range of the working copy's file, so a thread's view of it is one mapping, which mremap
// moves with its page tables. In the log and the image its pages go by the numbers of their frames.
//
// Invariants:
//   - A view that is hidden has no open page, no unpublished change and one protection throughout.
//   - A frame is given to a vault by a record that always counts, before any record writes to it.
//
// The functions here need a RuntimeScope.
#pragma once

#include "commit/validator.h"
#include "process/hooks.h"
#include "store/extents.h"

namespace nv::commit {

using store::VaultId;

// How os::kVaultZone is divided. A thread has one vault in the window, and any number in the attach zone.
constexpr ByteRange kWindowZone = ByteRange::sized(os::kVaultZone.begin, 3 * kTiB / 2);
constexpr ByteRange kVoidZone = ByteRange::sized(kWindowZone.end, kTiB / 2);  // Nothing is ever mapped here.
constexpr ByteRange kBerthZone = ByteRange::sized(kVoidZone.end, 6 * kTiB);
constexpr ByteRange kAttachZone = ByteRange::sized(kBerthZone.end, 8 * kTiB);
constexpr ByteRange kSecretZone{kAttachZone.end, os::kVaultZone.end};

constexpr size_t kMostAttached = 4096;

// Whole page tables move at once only between addresses that are multiples of what they cover.
constexpr size_t vault_alignment(size_t size) { return size <= 32 * kMiB ? 2 * kMiB : kGiB; }

// The layer above. It is called as process::Hooks are.
class VaultClient {
 public:
  // For an address in the attach zone that the thread cannot use as it wants: shows a vault there, as far as
  // it may.
  virtual void reveal(Address address) = 0;
  virtual void explain(Address address, process::Access access, os::Text& line) = 0;
  virtual void follow() = 0;
  virtual void thread_started(bool reused) = 0;
  // The thread is exiting, or being sealed.
  virtual void thread_leaving() = 0;
  // In the forking thread while the world is stopped, in the child, and once that has the vaults again.
  virtual void forking() {}
  virtual void forked() = 0;
  virtual void inherited() {}

 protected:
  ~VaultClient() = default;
};

// Call it until it succeeds, once the store is attached or there will be none.
bool start_vaults(VaultClient& client, store::Error& error);
// The same for a user that has nothing to hear. A client may still come later.
bool start_vaults(store::Error& error);

// Callers of these four take turns. A vault must be defined in each run before it is used; its size is a
// multiple of the frame size. One for the attach zone is secret: it is hidden at a random address, under a
// key.
void define_vault(VaultId vault, size_t size, size_t books_size, bool is_secret);
// Whether it is neither defined, nor has frames from an earlier run.
bool is_vacant(VaultId vault);
// No thread may be showing it, and what made it unreachable must have settled.
void destroy_vault(VaultId vault);
// Of spaces and pools.
void destroy_undefined_vaults();

// What the calling thread has in the window, or 0. A new thread starts with its creator's.
NV_EXTERN VaultId window_vault;
void set_window(VaultId vault);
bool is_in_any_window(VaultId vault);
// If it is not 0, the threads that the calling one starts get this instead. Needs no scope.
NV_EXTERN VaultId childs_window;

// For the attach zone. Showing a vault again changes its address or its protection. Returns false if there is
// no room to hide it.
bool show_vault(VaultId vault, Address address, bool is_writable);
// `is_requested` says that the thread itself has asked. Returns whether a key has locked it.
bool hide_vault(VaultId vault, bool is_requested);

// For an address that the calling thread can use.
Territory territory_at(Address address);
// What carries dependence for an object in a vault, wherever that is shown.
Key key_in_vault(VaultId vault, size_t offset);

// For a range that is shown, and writable. The first writes zeros to whole pages, and costs in proportion to
// the data that they hold. The second is commit::discard().
void clear_in_vault(ByteRange range);
void discard_in_vault(ByteRange range);

}  // namespace nv::commit
