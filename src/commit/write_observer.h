// How a feature has a say in when writes commit, and adds writes that other processes make to its segments.
//
// These events lie on hot paths, so they have a list of their own, which is empty in most programs.
#pragma once

#include "commit/page_policy.h"
#include "os/observers.h"
#include "os/state.h"
#include "store/log/change.h"

namespace nv::commit {

// It is called on the thread that is concerned, in the gate or a RuntimeScope unless it says otherwise. A
// question is put to each until one says yes.
class WriteObserver {
 public:
  // Whether only the program's own syncs may commit for now. It may run on the flusher.
  virtual bool holds_commits() const { return false; }
  // Before a system call that can wake another thread. Whether it has done all that the call needs.
  virtual bool releases_for_call() const { return false; }

  // These have no scope. The first says whether the thread's next unlock must tell the second, which follows
  // a release outside any region. The third comes after notify_at_region_end(), once the last lock is free.
  virtual bool wants_unlocks() const { return false; }
  virtual void left_region() const {}
  virtual void region_ended() const {}

  // Where threads log their releases.
  // Before a release that ends a region, before a page's change goes into a record, and after any release.
  virtual void ending_release() const {}
  virtual void logging(store::PageIndex /*page*/) const {}
  virtual void released() const {}
  // After the release of a sync, or of the last commit, and again while the sync waits. It may have no scope.
  virtual void syncing() const {}
  // With the log's lock. Whether it has brought the change into the working copy itself.
  virtual bool merges(const store::Change& /*change*/) const { return false; }
  virtual void refreshing() const {}

  // Where, besides, stores go straight to the working copy. Whether another process may write the page too.
  virtual bool is_written_outside(store::PageIndex /*page*/) const { return false; }
  // These two have the log's lock, and run on whichever thread logs the bytes. Before loose writes to the
  // page, or another process's, go into a record of the key's region; and for each change in any record.
  virtual void logging_loosely(store::PageIndex /*page*/, Key /*key*/) const {}
  virtual void logged(const store::Change& /*change*/) const {}

  // Where the flusher logs snapshots. The first may run anywhere, and the others while the world is stopped.
  // How many chunks other processes may have written.
  virtual size_t count_outside_chunks() const { return 0; }
  virtual void taking_snapshot() const {}
  virtual void snapshot_taken() const {}

 protected:
  ~WriteObserver() = default;
};

using WriteObservers = os::Observers<const WriteObserver>;
NV_EXTERN WriteObservers write_observers;

inline bool are_commits_held() { return write_observers.any(&WriteObserver::holds_commits); }

}  // namespace nv::commit
