// Recording what the job does to the contents of regular files, so that just that can be taken back.
//
// In each epoch a file has a history in the undo log: its size, the old contents of each block that the job
// overwrites, and the runs of bytes that the job has written. The first two are durable before the change.
// So are the runs, as long as that costs little, unless the file is exclusive: one that the job has made or
// emptied, and that nobody else is expected to write. Once the job has left a file alone for a moment, its
// runs are sealed: they are durably known to be complete, and its next change waits for a sync.
#pragma once

#include "features/resume/undo/changed_files.h"
#include "features/resume/undo/mapping_watch.h"
#include "process/long_lock.h"

namespace nv::resume {

// One call that changes a file. Call one of the first three before it, and finish() after it.
class FileChange : os::Pinned {
 public:
  explicit FileChange(const Subject& subject) : subject_(subject), own_(subject.inode) {}
  ~FileChange();

  // Before the descriptor's position is read, which must then be the write's. Appends take turns anyway.
  void take_turn();
  // At the file's end, wherever that is by then.
  void append(const Sample& bytes);
  // With `may_append`, bytes that go beyond the end count as appended.
  void write(ByteRange range, bool may_append, const Sample& bytes);
  // Any other way: the bytes in the range may change, and the size may become up to `size`.
  void reshape(ByteRange range, size_t size);

  // Of a write: `bytes` are those that it has taken, at the offset that it gave them.
  void finish(const Sample& bytes, size_t count);
  void finish();

  // A call that sleeps, as one that copies may, can be paused. What is left of it then belongs to the next
  // epoch.
  static void continue_after_pause();

 private:
  enum Kind : uint8_t { kAppend, kWrite, kReshape };
  struct Intent {
    Kind kind;
    ByteRange range;
    Sample bytes;
    size_t size;
    bool may_append;
    uint64_t epoch;
  };

  void begin(const Intent& intent);

  Subject subject_;
  Intent intent_{};
  OwnChange own_;
  uint64_t serial_ = 0;
  std::optional<process::LongLocked> turn_;
  bool is_append_ = false;
  bool extends_ = false;  // An exclusive file. Its size will tell how far the write has come.
  ByteRange range_;
  ByteRange run_before_;
};

// The file is open for writing, and may be written by a child.
void before_opening(const Subject& subject);
// It can be written through a mapping from now on.
void before_mapping(const Subject& subject);
// Another program has written to a file that the job has mapped.
void log_shared(Inode real);

}  // namespace nv::resume
