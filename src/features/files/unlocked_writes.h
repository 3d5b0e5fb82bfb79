// Noticing that the program writes a mapped file outside its locks. Only its own syncs then say when the file
// is consistent, so nothing commits from that write to the next sync.
//
// A write is noticed by its fault. So what a region has opened is closed again when it ends, as often as
// about 1% of the time allows. A policy that notices every such write needs none of that. If it logs them as
// loose writes, which any thread may do, they are held where they enter the log.
#pragma once

#include "commit/regions/region_log.h"

namespace nv::files {

// At the start.
void watch_unlocked_writes();
// Whether nothing but the program's own syncs says where its files are consistent. The timer then does not
// commit.
bool commits_only_on_request();

// As SegmentKind::opening().
void note_opening(Address address, bool is_runtimes);
// These two need a RuntimeScope: before a change to a file that may take no fault, and after any call on one.
void note_file_change();
void finish_file_call();

// Around copying a file in, which is no write of the program's. Callers take turns, in a RuntimeScope.
void begin_filling(store::SegmentId segment);
void end_filling();

// With the log's lock, before what children have written is logged. Lists the regions for that record.
void hold_borrowers_writes(std::span<const std::byte> changes, os::Array<store::RegionId>& regions);
// For one of the program's own syncs. Where threads log their releases, it needs the log's lock. The flusher
// may call it.
void accept_unlocked_writes(store::Reach reach);
// With the log's lock: ends an open region that no thread will.
void end_region_in_log(commit::Dependence::Slot slot, store::Reach reach);

}  // namespace nv::files
