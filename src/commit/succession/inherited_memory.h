// An heir's copy of persistent memory: what has changed in it, and turning it into a working copy. For the
// files of this folder.
//
// The baseline is the checksum of each page as the store's owner had it at the fork. An heir's own children
// keep that baseline, so what the heir has changed counts as changed for them too.
#pragma once

#include "commit/earlier_contents.h"
#include "commit/segments/segment_mappings.h"

namespace nv::commit {

// In the forking thread, while the world is stopped: the segments of which the child gets a copy.
void begin_listing_segments();
void list_segment(const SegmentMapping& mapping, ByteRange copy);

// In the child, once it has its copies. The second is for one that is forked while the runtime sleeps.
void inherit_memory(bool takes_baseline);
void note_memory_at_fork();
// While it is a volatile copy.
bool has_changed_since_fork();

// Before the runtime wakes, which would take them for ordinary memory.
void move_segment_copies_aside();
// Once the view is mapped: fills the working copy, and makes what differs from the baseline the calling
// thread's work.
void adopt_inherited_memory(const EarlierContents& earlier);

// For a real store that is open and not started. Fails unless it has the baseline, or what the heir was
// forked with.
bool check_store_against_fork(store::Error& error);
void forget_inherited_memory();

}  // namespace nv::commit
