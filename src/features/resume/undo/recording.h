// Adding to the undo log of the present epoch, and the lease on the job's files.
//
// After a kill the log has every record. After a power failure, or on another machine, it may lack those that
// were not synced. The job changes files only until a time that is durably in the log, so whatever was
// modified later is somebody else's doing. An earlier change that no record explains may be anybody's; see
// unclaimed.h.
#pragma once

#include "features/resume/undo/undo_log.h"

namespace nv::resume {

// One exists at a time. If anything asks for a sync, its end waits for that.
class Recording : os::Pinned {
 public:
  Recording();
  ~Recording();

  // Both return the record's offset. The second is for one that a power failure may lose.
  size_t log(const UndoRecord& record);
  size_t note(const UndoRecord& record) const;
  size_t amend(size_t offset, const UndoRecord& record) const;
  size_t end() const;
  // The call that follows makes or removes this name. A power failure could undo that, and leave a later
  // record to find another file there. So the name is synced before any later record uses it.
  void unsettle(std::string_view portable_path) const;

  // The monotonic time at which it was first asked for.
  Duration now();
  // Before any change to a file's contents.
  void renew_lease();
  void set_lease(Duration until);

  void want_sync() { wants_sync_ = true; }
  // For one that could have been left out, or that an earlier such sync has made necessary.
  void want_optional_sync();
  // The same, unless those have taken their share of the time.
  bool want_sync_if_affordable();

 private:
  Duration now_{};
  bool wants_sync_ = false;
  bool is_optional_ = false;
};

// A later run refuses to go on, since the change that is about to be made to this file cannot be taken back.
void log_unseen(Recording& recording, const os::Text& path, const char* reason, long error);

// Tells this boot of this machine from all others.
uint64_t boot_number();

// For the committer, every moment. Keeps up the lease of a job that can write through a mapping, and syncs
// the log of one that has stopped writing.
void tend_lease();

// While one exists the committer is too busy for that, so such a job's lease has no end.
class OpenLease : os::Pinned {
 public:
  OpenLease();
  ~OpenLease();
};

}  // namespace nv::resume
