// The file "job.status" in a job's store, for the command and for the next run. Every release reads it.
//
// It is never synced, and nothing that is committed depends on it.
//
// Locks on its bytes carry the rest, since they reach other nodes at once and end with their holders. A job
// that has published its run locks byte 0. Whoever locks byte N asks it for attempt N; see requests.h.
#pragma once

#include <fcntl.h>

#include <array>
#include <optional>
#include <string_view>

#include "os/clock.h"
#include "os/files/file.h"
#include "store/checksum.h"

namespace nv::resume {

constexpr const char* kStatusFile = "job.status";
constexpr const char* kLibraryFile = "job.library";
constexpr const char* kFinishedLink = "finished";

constexpr off_t kRunningByte = 0;
// In the store's log. A run has it from before it reads the store.
constexpr off_t kClaimedByte = INT64_MAX - 2;

constexpr struct flock lock_on(off_t byte, short type) { return {type, SEEK_SET, byte, 1, 0}; }

// Of a record that begins with its own sum.
template <class Record>
uint64_t checksum_of(const Record& record) {
  return store::checksum(std::as_bytes(std::span(&record, 1)).subspan(sizeof record.sum));
}

struct StatusRecord {
  using Line = std::array<char, 1024>;  // It ends with a zero.

  uint64_t sum;
  int64_t committed_at;      // The time of day of the last commit's snapshot, in nanoseconds; or 0.
  int32_t failure;           // The status of the last run that failed, or 128 more than its signal.
  uint32_t has_used_output;  // 1 if the job has written to a standard output that it was given.
  Line command;
  Line obstacle;  // What stops commits, if anything.

  static std::optional<StatusRecord> of_store(std::string_view store);
};

struct CommitFigures {
  Duration pause;
  uint64_t written_bytes;
  uint64_t memory_bytes;  // 0 if nothing is known.
};

// It follows the StatusRecord, and is all zeros if the job's release writes none.
struct Activity {
  uint64_t sum;
  uint64_t run;    // Tells this run from all others.
  uint64_t begun;  // These three are the numbers of attempts to commit.
  uint64_t ended;
  uint64_t succeeded;
  uint64_t commit;  // The last one's number.
  CommitFigures figures;
  uint32_t is_blocked;  // 1 if the obstacle lasts for the rest of the run.
  uint32_t is_in_exec;
  uint64_t has_finished;
  std::array<uint64_t, 7> reserved;
};

struct StatusFile {
  StatusRecord record;
  Activity activity;

  static std::optional<StatusFile> read(const os::File& file) {
    StatusFile status{};
    if (file.read_padded(&status, sizeof status, 0) != 0 || status.record.sum != checksum_of(status.record) ||
        (status.activity.sum != 0 && status.activity.sum != checksum_of(status.activity)))
      return std::nullopt;
    status.record.command.back() = status.record.obstacle.back() = '\0';
    return status;
  }
  // On NFS, it is opening that brings another node's writes.
  static std::optional<StatusFile> of_store(std::string_view store) {
    os::File file;
    file.open(os::Text::of(store, "/", kStatusFile).c_str(), O_RDONLY | O_NONBLOCK);
    return read(file);
  }
};

inline std::optional<StatusRecord> StatusRecord::of_store(std::string_view store) {
  const std::optional<StatusFile> status = StatusFile::of_store(store);
  return status ? std::optional(status->record) : std::nullopt;
}

}  // namespace nv::resume
