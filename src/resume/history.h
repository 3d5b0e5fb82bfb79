// Telling what the job has done to a file's contents from what others have, and taking back the first.
#pragma once

#include <span>

#include "resume/rollback_turn.h"
#include "resume/undo_log.h"

namespace nv::resume {

// What is known of the runs since the commit.
struct Circumstances {
  bool has_log;       // A replica and a backup have none.
  bool is_same_boot;  // So the log has every record.
  bool has_spawned;
  bool is_copy;  // The files may have other inodes and other times.
  Duration lease;

  // Whether the job itself may have modified the file last; see recording.h.
  bool is_within_lease(const struct stat& status) const;
};

// How a history is to be taken back. It is made durable before the file is touched, since that spoils the
// evidence.
struct Verdict {
  enum Kind : uint8_t {
    kLeave,
    kRestoreAll,   // Every block that was kept.
    kRestoreRuns,  // Only the bytes that the job has written.
    kSplice,       // Others' bytes move down over the job's.
  };

  using Doomed = std::array<char, 512>;

  Kind kind;
  bool keeps_size;  // Others have added to the file, so it stays even if the job made it.
  // For a splice: others' bytes go to `offset`. If the file has `size` bytes or more, and those just after
  // them begin so, it has yet to be cut.
  size_t offset;
  size_t size;
  Doomed doomed;
  Duration modified;
  bool is_in_doubt = false;  // Only the lease says that the last of the bytes are the job's.
};

class History {
 public:
  // `offsets` are those of its records in the log, in order.
  History(const UndoLog& log, std::span<const size_t> offsets);

  // Ends the program if it cannot tell, unless the file has only diagnostics. Changes nothing. `moved` gets
  // the bytes that a splice moves.
  Verdict judge(const Circumstances& circumstances, bool has_diagnostics, os::Array<char>& moved) const;
  // Returns 0 or an error. It can be interrupted, and run again.
  long take_back(const Verdict& verdict, std::string_view moved) const;

 private:
  struct Evidence;

  std::optional<Verdict> judge_appends(const Evidence& evidence, os::Array<char>& moved) const;
  std::optional<Verdict> judge_overwrites(const Evidence& evidence) const;
  bool locate_appends(const Evidence& evidence, os::Array<ByteRange>& found) const;
  bool has_other_changes(int file) const;
  // Visits the old contents of each range that was kept, the latest first. Those of a hole are empty.
  template <class Visit>
  void for_each_kept(Visit visit) const;
  long set_aside(ByteRange range) const;
  long restore(const Verdict& verdict, std::string_view moved) const;
  long restore_kept(const Opened& file, bool only_runs) const;
  size_t own_size() const;

  const UndoLog& log_;
  os::ScopedArray<char> first_bytes_;
  UndoRecord first_;
  os::Text path_;
  mutable std::optional<RollbackTurn> turn_;
  os::ScopedArray<size_t> kept_;
  os::ScopedArray<Run> runs_;
  os::ScopedArray<ByteRange> written_;  // What the runs cover, in order and apart.
  bool is_unrecorded_;
};

}  // namespace nv::resume
