// Finding and logging what children have written to lent segments. For the files of this folder.
//
// Where threads log their releases, the working copy also has what open regions have published, which must
// not commit with the children's bytes. So a second copy of each lent segment gets every merge too, and what
// differs from that is theirs, unless the policy says that a thread has yet to log it.
#pragma once

#include "commit/segments/extents.h"
#include "features/files/segments.h"

namespace nv::files {

// Gives an extent to each chunk that children have been the first to write. See take_extent().
void take_extents_for_data(SegmentId segment, commit::WordLogger log);

// Needs the log's lock.
void remember_logged(SegmentId segment);
void forget_logged(SegmentId segment);
// They commit at the next sync. It may run on the flusher; elsewhere the protection keys must be open.
void log_unlogged(std::span<const SegmentId> segments);
// Needs the log's lock. Leaves all other bytes alone, since a child may be writing them.
void merge_into_lent(const store::Change& change);
// The same for a change that the working copy has already.
void merge_into_logged(const store::Change& change);

}  // namespace nv::files
