// Keeping other runs from a job, by a lock on its store's log.
//
// The store's own lock is let go while the address space is replaced. And it is on a directory, which a
// shared file system may lock within one node only.
#pragma once

namespace nv::resume {

// Does nothing if it is claimed already, or the store has no log yet. Ends the program if another run has the
// job.
void claim_job();
// A descriptor that keeps the claim, or -1; and taking such a one over, in the process that has been resumed.
int copy_claim();
void adopt_claim(int descriptor);

}  // namespace nv::resume
