// Taking a job's files back to a commit.
#pragma once

#include <string_view>

#include "features/resume/rollback/rehearsal.h"
#include "os/hash_map.h"

namespace nv::resume {

struct Job;

// Paths are portable.
class Rollback {
 public:
  enum Change : uint8_t { kNone, kContents, kName };

  // Opens and reads the logs of the job that was saved so, up to those of `job.durable_epoch`.
  explicit Rollback(const Job& saved);

  // Of all the epochs together.
  const Circumstances& circumstances() const { return circumstances_; }
  // What the job did to it after the snapshot. The name of a directory counts for all that is in it.
  Change change_of(std::string_view path) const;
  // The file has other names, under which the job may have changed it. It counts as one that was renamed.
  void note_linked(std::string_view path);

  // Whether another program has written to a file that the job had mapped; see file_ids.h for the number.
  bool is_shared(ino_t shown) const { return is_shared_.find(shown) != nullptr; }

  void treat(std::string_view path, Treatment treatment);
  Treatment treatment_of(std::string_view path) const;
  // The file was open for writing at the snapshot. A power failure may have lost the record of that.
  void add_output(std::string_view path, size_t size, Duration modified, bool is_exclusive, bool is_at_rest);

  // Refuses to go on, as far as that can be known before anything is changed.
  void check();
  // For going back to an earlier commit, the first refuses whatever run() would, and returns whether it has
  // had to look. Until the second, file_at() gives the files as run() would leave them.
  bool begin_rehearsal();
  void end_rehearsal() { rehearsal_.reset(); }
  bool is_rehearsing() const { return rehearsal_.has_value(); }
  // A file with the bytes that the absolute path has from that offset on.
  os::Text file_at(const os::Text& path, size_t from) {
    return rehearsal_ ? rehearsal_->file_at(path, from) : path;
  }
  // Takes the files back. It can be interrupted, and run again.
  void run();
  // Empties the logs, once nothing more is to be learnt from them.
  static void finish();

 private:
  // Where a record lies.
  struct Place {
    uint64_t epoch;
    size_t offset;
    auto operator<=>(const Place&) const = default;
  };
  struct Part {
    uint64_t epoch;
    uint64_t serial;
    size_t offset;
    auto operator<=>(const Part&) const = default;
  };
  struct Progress;

  size_t read(const UndoLog& log, uint64_t epoch);
  void read_kept(uint64_t epoch);
  void note_circumstances(const UndoRecord& record, uint64_t epoch);
  void note_change(const UndoRecord& record, uint64_t epoch);
  void sort_histories();
  std::span<const size_t> history(uint64_t epoch, uint64_t serial) const;
  Circumstances circumstances_of(uint64_t epoch) const;
  // Empty if it is to be passed over.
  std::optional<UndoRecord> read_step(Place step, os::Array<char>& buffer) const;
  void check_renamed(const UndoRecord& record, uint64_t epoch) const;
  void take_back(Place place, const Progress& progress) const;

  os::ScopedArray<Place> steps_;  // The records that have something to take back, in order.
  os::ScopedArray<Part> parts_;   // Those of histories.
  os::ScopedArray<size_t> history_offsets_;
  Circumstances circumstances_;
  Duration latest_lease_;  // The one that the last run had in the end.
  uint64_t last_spawning_epoch_ = 0;
  uint64_t last_sharing_epoch_ = 0;
  std::optional<Rehearsal> rehearsal_;
  os::HashMap<Change> changes_;
  os::HashMap<Treatment> treatments_;
  os::HashMap<bool> is_shared_;
  os::HashMap<bool> is_covered_;  // By a record of the commit's own epoch.
};

}  // namespace nv::resume
