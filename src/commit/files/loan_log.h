// Finding and logging what children have written to lent vaults. For the files of this folder.
//
// With private pages, the working copy also has what open regions have published, which must not commit with
// the children's bytes. So a second copy of each lent vault gets every merge too, and what differs from that
// is theirs.
#pragma once

#include "commit/segments/extents.h"

namespace nv::commit {

// Gives a frame to each chunk that children have been the first to write. See take_frame().
void take_frames_for_data(VaultId vault, WordLogger log);

// Needs the log's lock.
void remember_logged(VaultId vault);
void forget_logged(VaultId vault);
// They commit at the next sync. It may run on the keeper; elsewhere the shield must be down.
void log_unlogged(std::span<const VaultId> vaults);

}  // namespace nv::commit
