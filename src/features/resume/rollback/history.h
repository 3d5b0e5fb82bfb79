// Telling what the job has done to a file's contents from what others have, and taking back the first.
#pragma once

#include <span>

#include "features/resume/rollback/exclusion.h"
#include "features/resume/rollback/verdict.h"
#include "features/resume/undo/undo_log.h"

namespace nv::resume {

// What is known of the runs since the commit.
struct Circumstances {
  bool is_same_boot;  // So the log has every record.
  bool has_spawned;
  bool is_copy;  // The files may have other inodes and other times.
  Duration lease;
  bool has_shared_mapping = false;  // In a later epoch, another program wrote to some mapped file.

  // Whether the job itself may have modified the file last; see recording.h.
  bool is_within_lease(const struct stat& status) const;
};

// What a rollback is to make of a path.
enum class Treatment : uint8_t {
  kUsual,
  kDiagnostics,  // No doubt about whose its bytes are stops the job.
  kBlank,        // The job had put nothing into it at the commit, so it needs nothing of what it has.
  kUnchecked,    // It will be replaced afterwards.
  kLeftAlone,
};

class History {
 public:
  // `offsets` are those of its records in the log, in order.
  // `stand_in` is a file to look at in place of the one that they name.
  History(const UndoLog& log, std::span<const size_t> offsets, const std::optional<os::Text>& stand_in = {});

  // It has nothing to do with the bytes before this.
  size_t lowest_offset() const;

  // Ends the program if it cannot tell, unless the file has only diagnostics. Changes nothing. `moved` gets
  // the bytes that a splice moves.
  Verdict judge(const Circumstances& circumstances, Treatment treatment, os::Array<char>& moved) const;
  // These return 0 or an error. The first comes before the verdict is made durable. The second can be
  // interrupted, and run again.
  long prepare(Verdict& verdict, os::Array<char>& moved) const;
  long take_back(const Verdict& verdict, std::string_view moved) const;
  // For a rehearsal, in which nobody else writes and nothing need last.
  long take_back_in_copy(const Opened& copy, const Verdict& verdict, std::string_view moved) const;

 private:
  struct Evidence {
    int file;
    size_t size;
    Duration modified;
    bool has_spawned;
    bool may_be_torn;       // The power may have failed, and no later writing shows.
    bool may_lack_records;  // The job may have written more than the runs say.
    bool has_diagnostics;
    bool is_same_boot;
    bool has_later_time;  // Than the job can have given it.
    bool has_shared_mapping;
  };

  // Visits the old contents of each range that was kept, the latest first. Those of a hole are empty.
  template <class Visit>
  void for_each_kept(Visit visit) const;
  size_t own_size() const;
  // Where the last of the job's writes ends that the file is seen to have, if that is beyond `end`.
  size_t proven_end(int file, size_t end) const;
  // Those that have the job's bytes, or would get them anyway, or that the verdict leaves as they are.
  void list_safe_ranges(int file, const Verdict& verdict, os::Array<ByteRange>& ranges) const;

  // judge_appends.cpp
  std::optional<Verdict> judge_appends(const Evidence& evidence, os::Array<char>& moved) const;
  std::optional<Verdict> judge_torn_appends(const Evidence& evidence, os::Array<char>& moved) const;
  bool locate_appends(const Evidence& evidence, os::Array<ByteRange>& found, ByteRange& doubtful) const;
  bool has_other_start(int file, size_t offset) const;
  Verdict cut_at(const Evidence& evidence, size_t offset, bool keeps_size) const;

  // judge_overwrites.cpp
  std::optional<Verdict> judge_overwrites(const Evidence& evidence) const;
  bool has_last_writes(const Evidence& evidence) const;
  bool has_other_changes(int file) const;
  bool is_as_before(const Evidence& evidence) const;

  // taking_back.cpp
  long keep_unclaimed(int file, const Verdict& verdict) const;
  long keep_unclaimed_in(int file, ByteRange range, std::string_view old) const;
  long keep_latecomers(const Opened& file, Verdict verdict) const;
  long restore(const Opened& file, const Verdict& verdict, std::string_view moved) const;
  long restore_size_and_time(const Opened& file, const Verdict& verdict) const;
  long restore_kept(const Opened& file, bool only_runs) const;

  const UndoLog& log_;
  os::ScopedArray<char> first_bytes_;
  UndoRecord first_;
  os::Text path_;
  mutable std::optional<RollbackTurn> turn_;
  os::ScopedArray<size_t> kept_;
  os::ScopedArray<Run> runs_;
  os::ScopedArray<ByteRange> written_;  // What the runs cover, in order and apart.
  os::ScopedArray<Sample> samples_;     // Of every version of every run, by their ends.
  bool is_unrecorded_;
  bool is_shared_ = false;  // The job has it mapped, and another program has written to it.
  bool is_alone_ = true;    // The job has seen no other writer.
};

template <class Visit>
void History::for_each_kept(Visit visit) const {
  os::ScopedArray<char> buffer;
  for (size_t index = kept_.size(); index-- > 0;) {
    const UndoRecord record = log_.read(kept_[index], buffer);
    if (record.kind == Undo::kHole) {
      visit(ByteRange{record.number, record.data_as<size_t>()}, std::string_view());
    } else {
      visit(ByteRange::sized(record.number, record.data.size()), record.data);
    }
  }
}

}  // namespace nv::resume
