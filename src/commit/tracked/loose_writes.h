// Loose writes: those that threads make outside regions, in a program with names and threads.
//
// Any thread may have been handed them by an atomic, so no commit counts without those that came before it.
// It does not wait for their threads, which may never release, but cuts: it takes all their ledgers at one
// instant and logs them. Between two cuts, all loose writes are one open region, in the slot
// Dependence::kLoose.
//
// A thread has its ledger's turn for the length of a store, of a step of the runtime's, or while it has pages
// open. A cut that finds such a thread asks it to come to a safepoint, and the last to arrive makes the cut.
#pragma once

#include "commit/regions/region_log.h"
#include "commit/tracked/ledger.h"

namespace nv::commit {

constexpr Key kLooseKey = key_of_thread(Dependence::kLoose);

// Finds out whose the thread's next stores are, and takes the turn if they are loose. With `may_wait`, a cut
// that is wanted comes first.
void begin_writes(bool may_wait);

bool is_cut_wanted();
// Without the log's lock: asks for a cut, and waits a bounded time for it. Returns whether it was made.
bool await_cut();
// Whether other threads' ledgers have loose bytes in these pages.
bool has_others_loose_bytes(PageRun run);
// At a safepoint, with no page open: gives up the turn, and helps with a cut that is wanted.
void yield_loose_writes();

// The rest needs the log's lock.
// Before loose writes of the calling thread's go into the records.
void note_loose_writes();
// Adds its ledger to the records, unless another thread has taken that.
void add_own_loose_writes();
// Returns false if some thread has its turn. Either way, the calling thread's ledger is then logged, and no
// longer loose; it must have no page open. Nothing is written for the region of `spared`, which has only just
// begun.
bool try_to_cut(std::optional<process::ThreadIndex> spared);
void ask_for_cut();

}  // namespace nv::commit
