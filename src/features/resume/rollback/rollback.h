// Taking a job's files back to a commit.
#pragma once

#include <string_view>

#include "features/resume/rollback/history.h"
#include "os/hash_map.h"

namespace nv::resume {

struct Job;

// Paths are portable.
class Rollback {
 public:
  enum Change : uint8_t { kNone, kContents, kName };

  // Opens and reads the logs of the job that was saved so.
  explicit Rollback(const Job& saved);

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
  // Takes the files back. It can be interrupted, and run again.
  void run();
  // Empties the logs, once nothing more is to be learnt from them.
  void finish() const;

 private:
  struct Part {
    uint64_t serial;
    size_t offset;
  };
  struct Epoch {
    uint64_t number;
    os::ScopedArray<size_t> steps;  // The offsets of the records that have something to take back.
    os::ScopedArray<Part> parts;    // Those of histories.
    os::ScopedArray<size_t> history_offsets;

    UndoLog& log() const { return UndoLog::of(number); }
    std::span<const size_t> history(uint64_t serial) const;
  };
  struct Progress;

  void read(Epoch& epoch);
  void note_change(const UndoRecord& record, uint64_t epoch);
  void sort_histories();
  void check_renamed(const UndoRecord& record) const;
  void take_back(const Epoch& epoch, size_t offset, const Progress& progress) const;

  std::array<Epoch, 2> epochs_;  // The later one first.
  Circumstances circumstances_;
  os::HashMap<Change> changes_;
  os::HashMap<Treatment> treatments_;
  os::HashMap<bool> is_shared_;
  os::HashMap<bool> is_covered_;  // By a record of the commit's own epoch.
};

}  // namespace nv::resume
