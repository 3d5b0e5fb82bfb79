// Finding and logging what children have written to lent segments. For the files of this folder.
//
// With private pages, the working copy also has what open regions have published, which must not commit with
// the children's bytes. So a second copy of each lent segment gets every merge too, and what differs from
// that is theirs.
#pragma once

#include "commit/segments/extents.h"

namespace nv::commit {

// Gives an extent to each chunk that children have been the first to write. See take_extent().
void take_extents_for_data(SegmentId segment, WordLogger log);

// Needs the log's lock.
void remember_logged(SegmentId segment);
void forget_logged(SegmentId segment);
// They commit at the next sync. It may run on the flusher; elsewhere the shield must be down.
void log_unlogged(std::span<const SegmentId> segments);

}  // namespace nv::commit
