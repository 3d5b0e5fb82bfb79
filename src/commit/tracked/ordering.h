// Dependence that no call shows, in a program with names and threads. With the rule in loose_writes.h:
//
//   - Regions that have changed the same word atomically depend on each other.
//   - Loose writes depend on all regions that do not count yet, since they may be done for one, or have read
//     from one.
//   - Where threads work for each other unseen, so does every region.
//
// To depend on a region that has published nothing, a thread presumes it: it opens it in `dependence`. All of
// this needs the log's lock.
#pragma once

#include "commit/regions/region_log.h"
#include "commit/tracked/ledger.h"

namespace nv::commit {

// Makes the key depend on the thread's region, if it is in one.
void presume_if_open(process::ThreadIndex thread, Key key);
void presume_all(Key key, std::optional<process::ThreadIndex> except);
// Its thread publishes in it, or ends it.
void stop_presuming(process::ThreadIndex thread);
// The thread has logged writes that may have been done for another's region.
void note_work_of(process::ThreadIndex thread);
// After a cut has presumed the regions that are open.
void note_cut();

// Adds the ledger of the thread's region to the records, with all that it depends on.
void add_own_writes();
// For the region's changes to an open page, any of which may have been atomic.
void follow_atomic_words(PageIndex page, uint64_t lines, const store::ByteMasks& masks);
// Makes the region and the thread's need each other.
void tie_to(process::ThreadIndex thread);
// Before the record that ends the thread's region, and after it.
void order_region_end();
void pass_on_from_ended_region();

// These bytes are being logged by the calling thread, whoever wrote them.
void tell_word_watchers(const NotedBytes& bytes);
// Whether these bytes are among the thread's atomic words.
bool is_among_words(process::ThreadIndex thread, const NotedBytes& bytes);

// Needs no lock. Makes the thread call PagePolicy::follow() soon.
void nudge(process::ThreadIndex thread);

}  // namespace nv::commit
