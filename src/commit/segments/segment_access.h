// Serving the calling thread's accesses to vaults. For the files of this folder.
#pragma once

#include "commit/segments/segment_mappings.h"

namespace nv::commit {

NV_EXTERN VaultClient* vault_client;  // Null until vaults have started.

inline bool is_in_vault_zone(Address address) {
  return vault_client != nullptr && os::kVaultZone.contains(address);
}

// Where the thread may use the range's start in that way: its mount, and the range cut to the vault's end.
struct Reached {
  Mount* mount = nullptr;
  ByteRange range;
  bool was_hidden = false;

  ByteRange offsets() const { return mount->offsets_of(range); }
};
Reached reach_vault(ByteRange range, Access access);
// For an allocator's own blocks, in a vault that it has shown.
inline Reached reach_block(ByteRange range) {
  const Reached reached = reach_vault(range, Access::kWrite);
  if (reached.mount == nullptr) os::fatal("no space or pool lies at ", os::Hex{range.begin});
  return reached;
}

Territory territory_of(const Mount& mount);
// The address in the area of frames that stands for one in a vault, or 0 if it is not shown.
Address place_in_area(Address address);

bool vault_fault(Address address, Access access);
void open_vault_buffer(ByteRange range, Access access);
// With private pages. Returns false if the program must make the access itself.
bool write_in_vault(ByteRange range, const std::byte* bytes);
// With shared pages, after a snapshot.
void protect_vaults_again();
void mark_dirty_in_vaults(ByteRange range);

}  // namespace nv::commit
