// Vaults for the contents of mapped files. Unlike a space or a pool, one lies at the same address in every
// thread, for the rest of the run. It has no allocator's books, so the inspector never sees it.
//
// The functions here need a RuntimeScope.
#pragma once

#include "commit/segments/segments.h"

namespace nv::commit {

// A program that may hold files leaves a quarter of each zone to its pools.
constexpr ByteRange kFileZone{kAttachZone.begin + 2 * kTiB, kSecretZone.end - 2 * kTiB};
// See loan_board.h.
constexpr ByteRange kBoardZone = ByteRange::sized(kFileZone.begin, 8 * kGiB);
ByteRange zone_for_attaching();
ByteRange zone_for_hiding();

struct FileVault {
  VaultId id = 0;
  ByteRange range;
};

// All that follows needs vaults to have started. This reads one that an earlier run has left.
void peek_stored_vault(VaultId vault, ByteRange offsets, void* copy);
// Comes before the first is taken.
void destroy_stored_file_vaults();

// Callers of these two take turns. The vault holds zeros, and has `wanted` bytes if there are addresses for
// them. Its id is 0 if there are not even `needed`.
FileVault take_file_vault(size_t needed, size_t wanted);
// The same for a range that this process or its parent has had. Those of the parent must come in order.
FileVault take_file_vault_at(ByteRange range);
// Zeroes it, from its first frame on, in a way that no lost region takes back.
void give_file_vault_back(VaultId vault);

bool is_file_vault_taken(VaultId vault);
bool is_any_file_vault_taken();
// In a child that borrows one which its owner has taken since the fork. `all` are the owner's.
const FileVault& adopt_file_vault(std::span<const FileVault> all, VaultId vault);
// In a forked child that has borrowed none.
void forget_file_vaults();

// All that have been taken in this run, by address.
std::span<const FileVault> file_vaults();
// Null if the address is in none.
const FileVault* file_vault_at(Address address);

// These take addresses within one vault, need no view, and give no memory to holes.
// Reads what has been published.
void peek_file_vault(ByteRange range, void* copy);
// The first part of the range that may hold other than zeros, or an empty range.
ByteRange next_data_in_file_vault(ByteRange range);
// The same, but up to the range's end, which is quicker.
ByteRange from_next_data_in_file_vault(ByteRange range);

// Writes zeros to whole pages, as part of the caller's region.
void clear_in_file_vault(ByteRange range);
// These two change the working copy alone, which is for after the last commit.
void overwrite_file_vault(ByteRange range, const void* bytes);
void punch_file_vault(ByteRange range);

}  // namespace nv::commit
